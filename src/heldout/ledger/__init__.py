"""The test-set ledger: which different models have been scored on which test set, across runs."""

from heldout.ledger.file import Ledger, NewLook, Receipt
from heldout.ledger.history import History, TestSet
from heldout.ledger.records import LedgerError

__all__ = ["History", "Ledger", "LedgerError", "NewLook", "Receipt", "TestSet"]
