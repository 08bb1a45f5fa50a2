"""Stores at URLs, against an S3-compatible server on loopback."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import s3fs
import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from helpers import assert_contract, assert_same_matrix, random_matrix, run_ritz
from moto.server import ThreadedMotoServer

import ritz
from ritz.storage import commit
from ritz.storage.folders import RemoteFolder, folder_at

MATRIX = random_matrix(400, 150)


@pytest.fixture(scope="module")
def server():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield s3fs.S3FileSystem(use_listings_cache=False)
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


@pytest.fixture
def bucket(server):
    name = f"ritz-{os.urandom(4).hex()}"
    server.mkdir(name)
    return f"s3://{name}"


def test_matrix_scratch_and_result_on_s3_with_a_cluster(server, bucket):
    matrix = ritz.ingest(MATRIX, f"{bucket}/a.zarr")
    assert_same_matrix(matrix.to_scipy(), MATRIX)
    cluster = Path(__file__).parents[1] / "dask-cluster.yaml"
    run = run_ritz(
        "svd", matrix.path, "-k", 4, "-o", f"{bucket}/s.zarr", "--cluster", cluster, "--json"
    )
    assert json.loads(run.stdout)["workers"] == 2, run.stderr
    result = ritz.open(f"{bucket}/s.zarr")
    assert_contract(MATRIX, result)
    # Given the URL, Zarr would open an HTTP session that it never closes.
    files = AsyncFileSystemWrapper(server, asynchronous=True)
    plain = zarr.storage.FsspecStore(files, read_only=True, path=f"{bucket[5:]}/s.zarr")
    np.testing.assert_array_equal(zarr.open_group(plain, mode="r")["u"][:], result.u)
    assert sorted(folder_at(bucket).names()) == ["a.zarr", "s.zarr"]


def test_a_missing_object_is_named(server, bucket):
    matrix = ritz.ingest(MATRIX, f"{bucket}/a.zarr")
    server.rm_file(f"{bucket}/a.zarr/partitions/0/values/c.0")
    with pytest.raises(ritz.StoreError, match="partitions/0/values/c.0 is missing"):
        ritz.svd(matrix, 2)


def test_a_url_must_name_a_place_inside_a_bucket(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in ("s3://", bucket):
        with pytest.raises(ritz.InputError, match="like s3://"):
            ritz.ingest(MATRIX, url)
    assert os.listdir() == []


def test_missing_credentials_are_named(bucket):
    environment = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    environment |= dict.fromkeys(["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"], os.devnull)
    run = run_ritz("info", f"{bucket}/a.zarr", env=environment)
    assert "check the credentials" in run.stderr and "Traceback" not in run.stderr


def test_one_writer_at_a_time(bucket):
    with (
        pytest.raises(ritz.StoreError, match="another run is writing"),
        commit.committing(folder_at(f"{bucket}/a.zarr"), overwrite=False),
    ):
        ritz.ingest(MATRIX, f"{bucket}/a.zarr")
    assert ritz.ingest(MATRIX, f"{bucket}/a.zarr").nnz == MATRIX.nnz


def test_a_store_stays_whole_when_replacing_it_breaks_off(bucket, monkeypatch):
    url, write = f"{bucket}/a.zarr", RemoteFolder.write

    def fail_at_the_header(folder, name, *parts):
        if folder.url == url:
            raise ConnectionError
        write(folder, name, *parts)

    ritz.ingest(MATRIX, url)
    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(RemoteFolder, "write", fail_at_the_header)
        ritz.ingest(np.eye(3), url, overwrite=True)
    for _ in range(2):
        assert_same_matrix(ritz.open(url).to_scipy(), np.eye(3))
        with pytest.raises(FileExistsError):
            ritz.ingest(MATRIX, url)
    assert folder_at(bucket).names() == ["a.zarr"]
