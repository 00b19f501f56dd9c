"""ImageCLEF 2007's tasks D and A, in the files of Dimitrovski, Kocev, Loskovska and Džeroski."""

from pathlib import Path

from lexjax.abstention import Dataset, read_arff

TASKS = ("D", "A")
SOURCE = "github.com/EGiunchiglia/C-HMCNN, under HMC_data/others"


def load(folder: Path, task: str) -> tuple[Dataset, Dataset]:
    """The training and the test rows of a task."""
    files = [folder / f"ImCLEF07{task}_{part}.arff" for part in ("Train", "Test")]
    for file in files:
        if not file.is_file():
            raise FileNotFoundError(
                f"{file} is missing. Get ImageCLEF's ARFF files from {SOURCE}, and pass their "
                "folder as --data-dir."
            )
    train, test = map(read_arff, files)
    if (train.taxonomy, train.feature_names) != (test.taxonomy, test.feature_names):
        raise ValueError(f"{files[0]} and {files[1]} have different headers. Copy them again.")
    if not (train.labelled.all() and test.labelled.all()):
        raise ValueError(f"Some rows of task {task} have no label. Copy its files again.")
    return train, test
