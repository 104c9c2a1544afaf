"""Reads WebAssembly's binary encodings: LEB128 numbers, names and vectors."""


class WasmReader:
    """Raises EOFError where the bytes end too soon."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.offset = 0

    @property
    def has_more(self) -> bool:
        return self.offset < len(self._data)

    def take(self, count: int) -> bytes:
        if self.offset + count > len(self._data):
            raise EOFError
        self.offset += count
        return self._data[self.offset - count : self.offset]

    def byte(self) -> int:
        return self.take(1)[0]

    def unsigned(self) -> int:
        number = shift = 0
        while (byte := self.byte()) & 0x80:
            number |= (byte & 0x7F) << shift
            shift += 7
        return number | byte << shift

    def signed(self) -> int:
        start, number = self.offset, self.unsigned()
        bits = 7 * (self.offset - start)
        is_negative = number >> (bits - 1)
        return number - (1 << bits) if is_negative else number

    def sized(self) -> bytes:
        return self.take(self.unsigned())

    def name(self) -> str:
        return self.sized().decode(errors="replace")

    def items(self) -> range:
        """Reads a vector's length."""
        return range(self.unsigned())
