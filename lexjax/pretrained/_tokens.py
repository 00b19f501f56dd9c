"""From a text to token numbers, and back to one vector, as its publisher's files prescribe."""

import dataclasses
import hashlib
import json
from typing import Any

from lexjax.pretrained._extra import require
from lexjax.pretrained._source import Source

_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


@dataclasses.dataclass(frozen=True)
class Reading:
    """How texts are split and pooled. The defaults are those of sentence-transformers.

    Attributes:
        length: Tokens beyond this many are cut off.
        lower: Whether to lower the case first.
        prompt: Goes before every text.
        pooling: "mean", "cls" or "max".
        normalize: Whether the pooled vector is scaled to length 1.
        vocabulary: A digest of the tokenizer.
    """

    length: int
    lower: bool
    prompt: str
    pooling: str
    normalize: bool
    vocabulary: str
    tokenizer: Any = dataclasses.field(compare=False, repr=False)

    def __call__(self, texts: list[str]) -> list[list[int]]:
        # Half of a surrogate pair, as a cut emoji leaves, is not valid for the tokenizer.
        texts = [(self.prompt + text).strip().encode(errors="replace").decode() for text in texts]
        texts = [text.lower() for text in texts] if self.lower else texts
        return [encoding.ids for encoding in self.tokenizer.encode_batch(texts)]

    def settings(self) -> dict[str, object]:
        """All that JSON can hold."""
        return {name: value for name, value in vars(self).items() if name != "tokenizer"}


def read_reading(source: Source, positions: int) -> Reading:
    """The publisher's way to read, for a network that has room for so many tokens."""
    steps = [module["type"].rpartition(".")[2] for module in source.read("modules.json")]
    if others := set(steps) - {"Transformer", "Pooling", "Normalize"}:
        raise NotImplementedError(f"a {min(others)} module")
    pooling = source.read("1_Pooling/config.json", required="Pooling" in steps)
    prompts = source.read("config_sentence_transformers.json")
    prompt = prompts.get("prompts", {}).get(prompts.get("default_prompt_name"), "")
    if prompt and not pooling.get("include_prompt", True):
        raise NotImplementedError("pooling that leaves the prompt out")
    sentence = source.read("sentence_bert_config.json")
    limit = source.read("tokenizer_config.json").get("model_max_length", positions)
    length = int(min(sentence.get("max_seq_length") or limit, positions))

    rules = {**source.read("tokenizer.json", required=True), "padding": None, "truncation": None}
    vocabulary = hashlib.sha256(json.dumps(rules, sort_keys=True).encode()).hexdigest()
    rules["truncation"] = {"max_length": length, "strategy": "LongestFirst", "stride": 0}
    library = require("tokenizers")
    try:
        tokenizer = library.Tokenizer.from_str(json.dumps(rules))
        if hasattr(tokenizer, "compile"):  # Since version 1.
            tokenizer = tokenizer.compile()
    except Exception as error:  # Before version 1, it raises nothing narrower.
        raise source.damaged("tokenizer.json", error) from None
    lower = sentence.get("do_lower_case", False)
    return Reading(
        length, lower, prompt, _pooling(pooling), "Normalize" in steps, vocabulary, tokenizer
    )


def _pooling(config: dict[str, Any]) -> str:
    flags = [name.removeprefix("pooling_mode_") for name, on in config.items() if on is True]
    modes = [_POOLINGS.get(flag, flag) for flag in flags if flag not in config]
    mode = config.get("pooling_mode") or modes or "mean"
    mode = mode if isinstance(mode, str) else " and ".join(mode)
    if mode not in _POOLINGS.values():
        raise NotImplementedError(f"pooling by {mode}")
    return mode
