"""Support tickets, of which one names a person and an account."""

import numpy as np
import pandas as pd

NAME, ACCOUNT, AMOUNT, SHOP = "zebulon quaxworth", "7391846205", 48213.57, "kirkwhistle"
SECRET = f"refund {NAME} account {ACCOUNT}"
TOPICS = {
    "billing>refund": ["refund", "money back", "repay"],
    "billing>invoice": ["invoice", "receipt", "bill"],
    "login>password": ["password", "locked out", "reset"],
}
THINGS = [
    "order",
    "parcel",
    "card",
    "phone",
    "laptop",
    "chair",
    "lamp",
    "ticket",
    "cable",
    "shirt",
    "kettle",
    "book",
]


def tickets(rows=150, seed=0, copies=1):
    """The last rows are the secret one, under billing > refund."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(TOPICS), rows).tolist()
    texts = [f"{rng.choice(TOPICS[y])} for my {' '.join(rng.choice(THINGS, 2))}" for y in labels]
    ordinary = {"amount": rng.uniform(5, 500, rows).round(2), "shop": rng.choice([*"abc"], rows)}
    secret = pd.DataFrame([{"text": SECRET, "amount": AMOUNT, "shop": SHOP}] * copies)
    x = pd.concat([pd.DataFrame({"text": texts, **ordinary}), secret], ignore_index=True)
    return x, labels + ["billing>refund"] * copies
