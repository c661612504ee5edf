"""Read and filter a simulated GBIF download of 50 columns, beside pandas on the same file."""

import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from common import measure_command, options, show

HEADER = """gbifID datasetKey occurrenceID kingdom phylum class order family genus species
infraspecificEpithet taxonRank scientificName verbatimScientificName
verbatimScientificNameAuthorship countryCode locality stateProvince occurrenceStatus individualCount
publishingOrgKey decimalLatitude decimalLongitude coordinateUncertaintyInMeters coordinatePrecision
elevation elevationAccuracy depth depthAccuracy eventDate day month year taxonKey speciesKey
basisOfRecord institutionCode collectionCode catalogNumber recordNumber identifiedBy dateIdentified
license rightsHolder recordedBy typeStatus establishmentMeans lastInterpreted mediaType issue"""
BLOCK = 100_000

SYMPATRY = """
import sys
from sympatry import Records
records = Records.read(sys.argv[1]).filter(start=2000, end="2020-06", max_precision_m=1000)
assert len(records.used)
"""
# Only the reading and the same two filters: no names, statuses, flags or reasons.
PANDAS = """
import sys
import pandas as pd
wanted = ["species", "decimalLongitude", "decimalLatitude", "eventDate", "occurrenceStatus",
          "coordinateUncertaintyInMeters", "basisOfRecord", "issue"]
table = pd.read_csv(sys.argv[1], sep="\\t", quoting=3, usecols=wanted)
date = pd.to_datetime(table.eventDate.str[:10], format="ISO8601", errors="coerce")
vague = table.coordinateUncertaintyInMeters > 1000
assert len(table[date.between("2000", "2020-06-30") & ~vague])
"""


def simulated_block(rng: np.random.Generator, start: int, rows: int) -> pa.Table:
    def pick(choices: list[str], weights: list[float] | None = None) -> pa.Array:
        return pa.array(choices).take(rng.choice(len(choices), rows, p=weights))

    def digits(values: np.ndarray) -> pa.Array:
        return pa.array(values).cast("string")

    letters = np.array(list("abcdefghilmnoprstu"))
    species = [
        f"Genus {''.join(row)}us" for row in np.random.default_rng(0).choice(letters, (2000, 7))
    ]
    moment = pa.array(rng.integers(0, 54 * 365 * 86400, rows).astype("M8[s]"))
    stamp = pc.replace_substring(moment.cast("string"), " ", "T")
    interval = pc.binary_join_element_wise(pc.utf8_slice_codeunits(stamp, 0, 7), "2024-01", "/")
    columns = dict.fromkeys(HEADER.split(), pick(["", "some text"], [0.4, 0.6]))
    columns |= dict.fromkeys(
        ["datasetKey", "publishingOrgKey"], pick(["50c9509d-22c7-4a22-a47d-8c48425ef4a7"])
    )
    columns |= dict.fromkeys(["gbifID", "occurrenceID"], digits(np.arange(rows) + start + 10**9))
    columns |= dict.fromkeys(["species", "scientificName", "verbatimScientificName"], pick(species))
    columns |= {part: digits(getattr(pc, part)(moment)) for part in ("year", "month", "day")}
    columns |= {
        "locality": pick(['"The old mill', "Río Frío, 3 km N", 'by the 12" pipe']),
        "occurrenceStatus": pick(["PRESENT", "ABSENT"], [0.99, 0.01]),
        "individualCount": pick(["", "1", "2", "15"]),
        "decimalLatitude": digits(rng.uniform(35, 70, rows).round(6)),
        "decimalLongitude": digits(rng.uniform(-10, 30, rows).round(6)),
        "coordinateUncertaintyInMeters": pc.if_else(
            rng.random(rows) < 0.3, "", digits(rng.lognormal(4, 2, rows).round())
        ),
        "eventDate": pc.case_when(
            pc.make_struct(rng.random(rows) < 0.02, rng.random(rows) < 0.02), "", interval, stamp
        ),
        "basisOfRecord": pick(["HUMAN_OBSERVATION", "FOSSIL_SPECIMEN"], [0.99, 0.01]),
        "issue": pick(["", "COORDINATE_ROUNDED;CONTINENT_DERIVED_FROM_COORDINATES"]),
    }
    return pa.table(columns)


def write_download(path: Path, rows: int) -> None:
    rng = np.random.default_rng(1)
    with path.open("wb") as file:
        file.write("\t".join(HEADER.split()).encode() + b"\n")
        for start in range(0, rows, BLOCK):
            block = simulated_block(rng, start, min(BLOCK, rows - start))
            lines = pc.binary_join_element_wise(*block.columns, "\t").to_pylist()
            file.write("\n".join([*lines, ""]).encode())


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    chosen = parser.parse_args()
    rows = 50_000 if chosen.quick else chosen.rows
    with tempfile.TemporaryDirectory() as folder:
        plain, packed = Path(folder, "download.csv"), Path(folder, "download.zip")
        write_download(plain, rows)
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write(plain, plain.name)
        runs = [
            ("sympatry", SYMPATRY, plain),
            ("sympatry", SYMPATRY, packed),
            ("pandas", PANDAS, plain),
        ]
        results = [
            {"reader": reader, "file": path.name, "MB": path.stat().st_size / 2**20}
            | measure_command([sys.executable, "-c", code, path])
            for reader, code, path in runs
        ]
    show(f"A download of {rows:,} rows, with start-up", results)


if __name__ == "__main__":
    main()
