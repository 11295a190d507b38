"""The .npz archive that holds a model: written atomically, and read without pickle or trust."""

import errno
import math
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hyperkernels._checks import MEMORY, Array

FORMAT, VERSION = "hyperkernels", 2
# The description is parsed into objects, which take far more memory than its bytes.
_PLAIN_DESCRIPTION, _MOST_COMPRESSION = 2**26, 200


class ModelFileError(ValueError):
    """The file is truncated or damaged, is not a model, or is from a newer version."""


def write_archive(path: str | PathLike[str], arrays: Mapping[str, Any]) -> None:
    target = Path(path).resolve()
    temporary = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        mode = _mode_of_replaceable(target)
        with open(temporary, "xb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            np.savez(file, format=FORMAT, version=VERSION, **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        if temporary.exists():
            temporary.unlink()


def _mode_of_replaceable(target: Path) -> int | None:
    """A rename would replace anything, so refuse what writing to it would not replace."""
    if not target.exists():
        return None
    mode = target.stat().st_mode
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(errno.EISDIR, "it is a directory")
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "a model is saved as a regular file, and this is not one")
    if not (mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "the file is read-only")
    return stat.S_IMODE(mode)


class Archive(Mapping[str, Array]):
    """Reads a member when it is asked for, so one that nothing refers to costs nothing."""

    def __init__(self, file: Any, path: str | PathLike[str]) -> None:
        import zipfile

        self.zip = zipfile.ZipFile(file)
        self.members = {info.filename.removesuffix(".npy"): info for info in self.zip.infolist()}
        sizes = {name: info.file_size for name, info in self.members.items()}
        described = sum(sizes.get(name, 0) for name in ("format", "version", "model"))
        allowed = max(_PLAIN_DESCRIPTION, _MOST_COMPRESSION * os.fstat(file.fileno()).st_size)
        if sum(sizes.values()) > MEMORY // 2 or described > allowed:
            raise ModelFileError(
                f"{path} is damaged or too large: it claims {sum(sizes.values()):,} bytes"
            )
        if "format" not in self.members or self["format"].tolist() != FORMAT:
            raise ModelFileError(f"{path} is not a hyperkernels model, but some other archive")
        self.version = int(self["version"])
        if self.version > VERSION:
            raise ModelFileError(
                f"{path} has format version {self.version}, newer than this library's {VERSION}: "
                "upgrade hyperkernels"
            )
        if self.version < 1 or self.version != self["version"]:
            raise ValueError(f"there is no format version {self['version']}")

    def __getitem__(self, name: str) -> Array:
        with self.zip.open(self.members[name]) as member:
            npy = np.lib.format
            is_first = npy.read_magic(member) == (1, 0)
            header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, _, dtype = header(member)
            size = math.prod(shape) * dtype.itemsize
            if not dtype.itemsize or size != self.members[name].file_size - member.tell():
                raise ValueError(f"{name} claims {size:,} bytes, which is not its size")
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)


@contextmanager
def open_archive(path: str | PathLike[str]) -> Iterator[Archive]:
    """Whatever fails inside the block is the file's fault."""
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise ModelFileError(f"{path} is not a hyperkernels model: it is no .npz archive")
        try:
            yield Archive(file, path)
        except ModelFileError:
            raise
        except Exception as error:  # a damaged archive fails in too many ways to list
            raise ModelFileError(f"{path} is truncated or damaged: {error!r}") from error
