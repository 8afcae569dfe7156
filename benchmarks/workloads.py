"""The modules in workloads/, which JAX wrote, and seeded inputs for them."""

import json
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from explorer.base.dtypes import BY_NAME

FOLDER = Path(__file__).with_name("workloads")


@dataclass(frozen=True)
class Workload:
    name: str
    group: str
    parameters: list[str]  # shapes; `s32[8]<N` holds integers from 0 up to N

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.hlo"

    @property
    def text(self) -> str:
        return self.path.read_text(encoding="utf-8")

    def arguments(self) -> list[np.ndarray]:
        random = np.random.default_rng(zlib.crc32(self.name.encode()))
        arrays = []
        for parameter in self.parameters:
            dtype, dims, bound = re.fullmatch(r"(\w+)\[([\d,]*)\]<?(\d*)", parameter).groups()
            shape = [int(dim) for dim in dims.split(",") if dim]
            values = random.integers(0, int(bound), shape) if bound else random.standard_normal(shape)
            arrays.append(np.asarray(values).astype(BY_NAME[dtype].numpy))
        return arrays


WORKLOADS = {
    name: Workload(name, entry["group"], entry["parameters"])
    for name, entry in json.loads((FOLDER / "index.json").read_text(encoding="utf-8")).items()
}
