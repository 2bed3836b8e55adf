"""Takes the metadata out of a JPEG or PNG file. Pillow refuses a sound picture over some kinds of damage there."""

_PNG_START, _JPEG_START = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_PNG_CHUNKS_OF_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_START_OF_SCAN = 0xDA
_JPEG_METADATA = {*range(0xE0, 0xF0)} - {0xEE}  # APP14 says how the colours are coded


def split_metadata(content: bytes) -> tuple[bytes, bytes]:
    """The file without its metadata, and its EXIF block, if any. A file of another format stays as it is."""
    if content.startswith(_PNG_START):
        return _split_png(content)
    if content.startswith(_JPEG_START):
        return _split_jpeg(content)
    return content, b""


def _split_png(content: bytes) -> tuple[bytes, bytes]:
    """A chunk is its data's length, its name, the data and a checksum."""
    kept, exif = [_PNG_START], b""
    start = len(_PNG_START)
    while start < len(content):
        chunk = content[start : start + 12 + int.from_bytes(content[start : start + 4])]
        if chunk[4:8] in _PNG_CHUNKS_OF_PIXELS:
            kept.append(chunk)
        elif chunk[4:8] == b"eXIf":
            exif = chunk[8:-4]
        start += len(chunk)
    return b"".join(kept), exif


def _split_jpeg(content: bytes) -> tuple[bytes, bytes]:
    """A segment is 0xFF, its marker, a length that counts itself, and the data."""
    kept, exif = [_JPEG_START], b""
    start = len(_JPEG_START)
    while start + 4 <= len(content) and content[start] == 0xFF and content[start + 1] != _JPEG_START_OF_SCAN:
        segment = content[start : start + 2 + int.from_bytes(content[start + 2 : start + 4])]
        if segment[1] not in _JPEG_METADATA:
            kept.append(segment)
        elif segment[4:].startswith(b"Exif\0\0"):
            exif = exif or segment[4:]
        start += len(segment)
    return b"".join([*kept, content[start:]]), exif
