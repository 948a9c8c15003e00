"""Counting the memory of a library's trees, which is not NumPy's, as they are grown."""

from duckstat.declare import check_interrupt
from duckstat.declare.extending import reserve

BYTES_OF_TREE = 4000  # in Python's objects, however small it is


class GrowingReservation:
    """It is one block, because many small ones would take the place of memory that was freed, and keep it in use."""

    def __init__(self) -> None:
        self._block = reserve(0)

    def add_trees(self, count: int, bytes_of_each: int) -> None:
        """It also looks for an interrupt."""
        check_interrupt()
        size = len(self._block) + count * (BYTES_OF_TREE + bytes_of_each)
        self.release()
        self._block = reserve(size)

    def release(self) -> None:
        self._block = reserve(0)
