"""Parquet as pandas and Arrow write it, against the same table as CSV."""

import gzip
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest

pd = pytest.importorskip("pandas")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def command(*arguments):
    line = [sys.executable, "-m", "splitsolve", *arguments, "--json"]
    return subprocess.run(line, capture_output=True, text=True)


def fit(*arguments, model="lasso"):
    return command("fit", model, "--alpha", "0.001", "--standardize", *arguments)


def features(*arguments):
    return list(json.loads(fit(*arguments).stdout)["coefficients"])


@pytest.fixture
def frame():
    rng, rows = np.random.default_rng(0), 300
    columns = {
        "double": rng.normal(size=rows),
        "single": (rng.integers(-64, 64, rows) / 8).astype("float32"),
        "small": rng.integers(-100, 100, rows, dtype="int8"),
        "unsigned": rng.integers(0, 2**32, rows, dtype="uint32"),
        "flag": rng.random(rows) < 0.5,
        "money": [Decimal(int(cents)).scaleb(-2) for cents in rng.integers(-9999, 9999, rows)],
    }
    frame = pd.DataFrame(columns, index=rng.permutation(rows))
    frame.insert(0, "y", (frame.astype(float) / frame.astype(float).std()).sum(axis=1))
    frame["town"] = pd.Categorical(rng.choice(["Ely", "Rye", "Wem"], rows))
    frame["y"] += frame["town"] == "Rye"
    return frame


def test_every_type_and_codec_reads_like_csv(frame, tmp_path):
    frame.to_csv(tmp_path / "all.csv", index=False)
    shards = []
    for k, codec in enumerate([None, "snappy", "zstd", "gzip", "lz4"]):
        shards.append(tmp_path / f"{k}.parquet")
        frame[60 * k : 60 * k + 60].to_parquet(shards[k], compression=codec, row_group_size=25)
    shards[0].write_bytes(gzip.compress(shards[0].read_bytes()))
    expected = json.loads(fit(tmp_path / "all.csv", "--categorical", "town").stdout)
    found = json.loads(fit(*shards, "--categorical", "town").stdout)
    assert found["coefficients"] == pytest.approx(expected["coefficients"], rel=1e-6)
    assert found["coefficients"]["town=Rye"] == pytest.approx(1, abs=0.01)


def test_nulls_dates_text_and_damage_are_refused(frame, tmp_path):
    path = tmp_path / "table.parquet"
    frame.iloc[41, 1] = None
    frame.assign(day=pd.Timestamp("2020-01-01")).to_parquet(path, row_group_size=25)
    assert "--drop day" in fit(path).stderr
    assert "--categorical town" in fit(path, "--drop", "day").stderr
    assert 'row 42, column 2 ("double")' in fit(path, "--drop", "day", "--drop", "town").stderr
    path.write_bytes(path.read_bytes()[:-20])
    assert fit(path).returncode == 1


@pytest.mark.parametrize("levels", [3, 150], ids=["dense", "sparse"])
def test_one_file_and_shards_of_mixed_formats_read_like_csv(frame, tmp_path, levels):
    frame["town"] = np.arange(len(frame)) % levels
    frame.to_csv(tmp_path / "all.csv", index=False)
    frame.to_parquet(tmp_path / "all.parquet", row_group_size=70)
    frame[:100].to_parquet(tmp_path / "first.parquet")
    frame[100:200].to_csv(tmp_path / "second.csv", index=False)
    frame[200:].iloc[:, ::-1].to_parquet(tmp_path / "third.parquet")
    expected = json.loads(fit(tmp_path / "all.csv", "--categorical", "town").stdout)
    for names in ["all.parquet"], ["first.parquet", "second.csv", "third.parquet"]:
        found = json.loads(
            fit(*(tmp_path / name for name in names), "--categorical", "town").stdout
        )
        assert list(found["coefficients"]) == list(expected["coefficients"])
        assert found["objective"] == pytest.approx(expected["objective"], rel=1e-5)


K = np.arange(8)
SMALL = {"y": 2.0 * K, "x": K % 3}


def test_the_index_that_dask_stores_is_no_feature(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    dd.from_pandas(pd.DataFrame(SMALL), npartitions=2).to_parquet(tmp_path)
    parts = sorted(tmp_path.iterdir())
    pq.write_table(pq.read_table(parts[1]).replace_schema_metadata(), parts[1])
    assert features(*parts) == features(parts[1]) == ["x"]


@pytest.mark.parametrize("index", ["id", 'a "NaN" \\'])
def test_an_index_is_known_from_notes_that_are_not_strict_json(tmp_path, index):
    frame = pd.DataFrame(SMALL, index=pd.Index(K**2, name=index))
    frame.attrs = {"fill": np.nan, "range": [-np.inf, np.inf]}
    frame.to_parquet(tmp_path / "noted.parquet")
    assert features(tmp_path / "noted.parquet") == ["x"]


def test_a_named_index_is_read_only_where_it_is_asked_for(tmp_path):
    path, model = tmp_path / "indexed.parquet", tmp_path / "model.json"
    frame = pd.DataFrame(SMALL).assign(id=K**2, side=K % 2, day=pd.Timestamp("2020-01-01"))
    frame.set_index(["id", "side", "day"]).to_parquet(path)
    assert features(path) == features(path, "--drop", "id") == ["x"]
    assert features(path, "--target", "id") == ["y", "x"]
    assert features(path, "--categorical", "side") == ["x", "side=0", "side=1"]
    frame.to_csv(tmp_path / "flat.csv", index=False)
    assert "id" in features(tmp_path / "flat.csv", "--drop", "day", "--output", model)
    found, expected = (command("predict", model, p).stdout for p in (path, tmp_path / "flat.csv"))
    assert json.loads(found)["predictions"] == pytest.approx(json.loads(expected)["predictions"])


@pytest.mark.parametrize(
    "times",
    [
        pd.to_timedelta(K, "s").as_unit("ms"),
        pd.Categorical(pd.to_timedelta(K, "s")),
        pd.period_range("2020-01", periods=8, freq="M"),
    ],
    ids=["duration", "categorical duration", "period"],
)
def test_times_that_are_stored_as_bare_integers_are_refused(tmp_path, times):
    path = tmp_path / "table.parquet"
    table = pa.Table.from_pandas(pd.DataFrame(SMALL).assign(t=times))
    # Polars and R write Arrow's schema, but not pandas' notes.
    pq.write_table(table.replace_schema_metadata(), path)
    assert 'column "t" holds dates, times or durations' in fit(path).stderr
    assert features(path, "--drop", "t") == ["x"]


def test_a_duration_that_was_cast_to_integers_is_read(tmp_path):
    table = pa.Table.from_pandas(pd.DataFrame(SMALL).assign(t=pd.to_timedelta(K, "s")))
    pq.write_table(table.set_column(2, "t", table["t"].cast("int64")), tmp_path / "cast.parquet")
    assert features(tmp_path / "cast.parquet") == ["x", "t"]


@pytest.mark.parametrize(
    "labels, kind",
    [
        ([-(2**53) - 1, -(2**53)], pa.int64()),
        ([2**64 - 2, 2**64 - 1], pa.uint64()),
        ([Decimal(10**20), Decimal(10**20 + 1)], pa.decimal128(38, 2)),
        ([Decimal("-0.05"), Decimal(0)], pa.decimal128(5, 3)),
    ],
    ids=str,
)
def test_labels_keep_every_digit(tmp_path, labels, kind):
    path = tmp_path / "table.parquet"
    pq.write_table(pa.table({"y": pa.array(labels * 4, kind), "x": K % 2}), path)
    assert json.loads(fit(path, model="logistic").stdout)["classes"] == [str(y) for y in labels]
