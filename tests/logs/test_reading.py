"""Logs as people have them."""

import gzip
import json
import lzma
import random

import pytest

from configcheck import ConfigcheckError, Snapshot, Targets, collect
from configcheck.logs import lines, reader
from configcheck.logs.joining import with_logs
from configcheck.logs.messages import Role, all_messages, message_in
from configcheck.text.files import CHUNK
from tests.rig.cli import configcheck
from tests.rig.job_logs import choices, explained, info, job, nodes_of, real, started, step, warn

pytestmark = pytest.mark.usefixtures("namespaces")
AS_GO_WRITES = {ord("<"): "\\u003c", ord(">"): "\\u003e"}
CHANNEL = "Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0"
SOCKET = info("gpu-2", "Using network Socket")
TIME = "2026-03-01T10:00:00.123456789Z"


@pytest.fixture(scope="module")
def text():
    text = job("healthy", "healthy", "no libibverbs") + info("gpu-1", f"{CHANNEL}/GDRDMA")
    return text + warn("gpu-2", "Cuda failure 2 'out of memory'")


def each_line(form):
    return lambda text: "".join(f"{form(line)}\n" for line in text.splitlines()).encode()


FORMS = {
    "srun": each_line(lambda line: f" 12: {line}"),
    "mpirun": each_line(lambda line: f"[1,3]<stdout>:{line}"),
    "torchrun": each_line(lambda line: f"[default0]:{line}"),
    "pdsh": each_line(lambda line: f"10.0.0.9: {line}"),
    "Ray": each_line(lambda line: f"\x1b[36m(Worker pid=35, ip=10.4.4.17)\x1b[0m{line}"),
    "kubectl": each_line(lambda line: f"[pod/trainer-0/main] {TIME} {line}"),
    "CRI": each_line(lambda line: f"{TIME} stdout F {line}"),
    "a progress bar": each_line(lambda line: f" 5%|#   | 1/20 [00:01<00:19]\r10%|##  | 2/20 [00:02<00:18]{line}"),
    "Docker": each_line(lambda line: json.dumps({"log": f"{line}\n", "time": TIME}).translate(AS_GO_WRITES)),
    "a shipper": each_line(lambda line: json.dumps({"nodes": [1], "a": 'x"y', "msg": f"\n{line}", "key": "hunter2"})),
    "escaped slashes": each_line(lambda line: json.dumps({"log": line}).replace("/", "\\/")),
    "one JSON array": lambda text: json.dumps([{"textPayload": line} for line in text.splitlines()], indent=1).encode(),
    "Docker's, shipped": each_line(
        lambda line: json.dumps(
            {"message": json.dumps({"log": f"\n{line}\n", "pw": "hunter2"}).translate(AS_GO_WRITES)}
        )
    ),
    "long strings in strings": lambda text: "\n".join(
        json.dumps({"a": json.dumps({"log": part, "pw": "hunter2"})}) for part in text.split("\n\n")
    ).encode(),
    "TSV": each_line(lambda line: f"{TIME}\t{line}\thunter2"),
    "k9s": each_line(lambda line: f"│ {line:200} │"),
    "CSV": each_line(lambda line: f'{TIME},"{line}",hunter2'),
    "a device that was never set": lambda text: text.replace(":99 [0] ", ":99 [32626] ").encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "gzip twice over": lambda text: gzip.compress(text[:999].encode()) + gzip.compress(text[999:].encode()),
    "every line twice": each_line(lambda line: f"{line}\n{line}"),
    "zeros first": lambda text: bytes(3 << 20) + text.encode(),
    "a very long line": lambda text: b"x" * (5 << 20) + b" " + text.encode() + b"NCCL INFO " * 100_000,
    "binary around it": lambda text: b"\n".join([noise := random.Random(0).randbytes(1 << 16), text.encode(), noise]),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_reads_like_the_plain_one(write, text, form):
    plain, path = write(text), write(form(text))
    assert choices(path) == choices(plain)
    leads, right = ([(lead.text, lead.quote, lead.where) for lead in explained(p).opening.leads] for p in (path, plain))
    assert leads == right and len(right) == 2


def test_a_folder_with_a_file_for_each_rank_and_others_beside_them(write):
    for number, setup in enumerate(["healthy", "healthy", "turned off"], 1):
        write(gzip.compress(real(setup, f"gpu-{number}").encode()), f"logs/{number}/stdout.gz")
    folder = write("Traceback: hunter2", "logs/stderr.txt").parent
    result = configcheck("diff", "--from", folder, "--peers", "--format=json")
    assert (result.verdicts["gpu-3"], "stderr.txt" in result.err, "hunter2" in result.said) == ("drift", True, False)


@pytest.mark.parametrize("name", ["2.log.xz", "2.ZIP"])
def test_a_log_that_is_packed_in_another_way_is_not_left_out(write, name):
    write(b"PK\3\4\0\0", "logs/model.pt")
    folder = write(real("healthy", "gpu-1"), "logs/1.log").parent
    assert list(choices(folder)) == ["gpu-1"]
    write(lzma.compress(real("turned off", "gpu-2").encode()), f"logs/{name}")
    with pytest.raises(ConfigcheckError, match=f"{name}: it is packed"):
        choices(folder)


def test_a_message_of_libibverbs_in_slurms_other_file_finds_its_rank_by_the_label(write):
    out, err = [], []
    for rank, setup in enumerate(["no device file", "other provider"]):
        for line in real(setup, f"gpu-{rank}").splitlines(keepends=True):
            (err if line.startswith("libibverbs") else out).append(f"{rank}: {line}")
    leads = explained(write("".join(out)), stderr := write("".join(err))).opening.leads
    (lead,) = [each for each in leads if "no provider" in each.text]
    assert (nodes_of(lead), lead.source.startswith(str(stderr))) == (["gpu-1"], True)


def test_how_a_stream_is_cut_makes_no_difference(text):
    def read(chunks):
        logs = reader.LogReader()
        logs.read(chunks, "log")
        return with_logs(Snapshot([]), logs)

    data = text.encode()
    assert read(data[at : at + 7] for at in range(0, len(data), 7)) == read([data])
    for before_block_end in range(0, 2000, 97):
        padded = read([b"x" * (CHUNK - before_block_end) + b"\n" + data])
        assert padded == read([b"\n" + data])


def test_tearing_a_line_anywhere_makes_no_false_host_or_value():
    lines = job("healthy", "healthy").splitlines(keepends=True)
    for victim in (at for at, line in enumerate(lines) if "gpu-1" in line and "Using" in line):
        other = next(at for at in range(victim, len(lines)) if "gpu-2" in lines[at])
        for cut in range(1, len(lines[victim]), 3):
            torn = lines[victim][:cut] + lines[other] + lines[victim][cut:]
            text = "".join(torn if at == victim else line for at, line in enumerate(lines) if at != other)
            logs = reader.LogReader()
            logs.read([text.encode()], "log")
            nodes = collect(Targets(snapshot=with_logs(Snapshot([]), logs))).nodes
            assert [node.name for node in nodes] == ["gpu-1", "gpu-2"], torn
            for name, right in (("ncclTransport", "IB"), ("ncclInterface", "eth0")):
                assert {getattr(node.workloads[0].fact(name), "value", right) for node in nodes} == {right}, torn


@pytest.mark.parametrize("before", ["loading...", "epoch 3 loss 2.31", "done"])
def test_the_programs_text_that_runs_into_a_name_makes_no_host(write, before):
    assert list(choices(write(started(2) + before + info("gpu-2", "Connected all rings")))) == ["gpu-1", "gpu-2"]


@pytest.mark.parametrize("start", [started(2), info("gpu-1", "Connected all rings")], ids=["whole", "its end"])
def test_the_table_of_nccl_tests_makes_no_host_however_many_rows_it_has(write, start):
    rows = ("  8  2  float  sum  -1", "  83.3  100.6  10", "  83.3  100.6  0")
    text = start + "".join(row + info("gpu-1", "AllReduce: opCount 0") for row in rows) * 9
    assert list(choices(write(text))) == list(choices(write(start)))


def test_a_damaged_name_that_ends_in_another_damaged_one_makes_no_host(write):
    line = info("gpu-1", "Connected all rings")
    text = line * 3 + f"{line[:-1]} 0{line[:-1]} x0{line}"
    assert list(choices(write(text))) == ["gpu-1"]


@pytest.mark.parametrize(
    "torn", ["gpu-1:70:7pu-2:70:70", "gpu-1:70:70 [0pu-2:70:70", "gpu-1:70:70 [0] NCu-2:70:70", "gpu-1:70:70:70"]
)
def test_a_header_that_begins_inside_another_makes_no_host(write, torn):
    text = f"{started(2)}{torn} [0] NCCL INFO Connected all rings\n"
    assert list(choices(write(text))) == ["gpu-1", "gpu-2"]


@pytest.mark.parametrize("label", ["job.log:12:", "10:00:00 [3] ", "gpu-1:"])
def test_a_label_that_looks_like_a_header_hides_no_host(write, label):
    assert list(choices(write(started(2) + label + info("gpu-3", "Connected all rings"))))[-1] == "gpu-3"


def test_hosts_whose_names_end_alike_stay_apart_if_each_shows_its_start(write):
    assert list(choices(write(started(2).replace("gpu-2", "1gpu-1")))) == ["1gpu-1", "gpu-1"]


@pytest.mark.parametrize("torn", ["x3006c0sn0", "xn0"])
def test_a_name_that_lost_its_middle_makes_no_host(write, torn):
    text = started(1).replace("gpu-1", "x3006c0s25b0n0") + info(torn, "Connected all rings")
    assert list(choices(write(text))) == ["x3006c0s25b0n0"]


@pytest.mark.parametrize("fault", ["Cuda failure 2 'out of memory'", "an oddity"])
@pytest.mark.parametrize(
    "before",
    ["misc/socket.cc:50", "9 [0] misc/socket.cc:50 (socketWait)", "[pod]:70:99 [0] init.cc:9", "2:70:99 [0] init.cc:9"],
)
def test_a_warning_that_has_lost_its_host_is_shown_and_blames_none(write, before, fault):
    path = write(started(12) + f"{before} NCCL WARN {fault}\n")
    (lead,) = explained(path).opening.leads
    assert (lead.quote, "names no host" in lead.text, len(lead.where)) == (fault, True, 12)
    result = configcheck("diff", "--from", path, "--rules-only")
    assert (result.code, "warn " in result.out, "names no host" in " ".join(result.out.split())) == (0, True, True)


def test_a_warning_that_has_lost_its_host_does_not_hide_a_hosts_own_failure(write):
    path = write(
        started(2) + "init.cc:9 NCCL WARN Failed to malloc 8 bytes\n" + warn("gpu-2", "Duplicate GPU detected")
    )
    verdicts = configcheck("diff", "--from", path, "--rules-only", "--format=json").verdicts
    assert verdicts == {"gpu-1": "pass", "gpu-2": "drift"}


@pytest.mark.parametrize(
    "line",
    [
        "+ grep 'NCCL WARN Cuda failure' job.log",
        "found 0 NCCL WARN lines",
        "ras/client_support.cc:160 NCCL WARN Call to bind failed: Address already in use",
    ],
)
def test_other_lines_with_no_host_are_no_lead(write, line):
    assert explained(write(f"{started(2)}{line}\n")).opening.leads == []


def test_hosts_whose_names_end_alike_stay_apart(write):
    text = "".join(info(host, "Using network IB") for host in ("node1", "gpunode1", "1"))
    assert sorted(choices(write(text))) == ["1", "gpunode1", "node1"]


def test_only_nccls_own_lines_are_kept_and_they_stay_text(write):
    text = (
        started(2)
        + "export HF_TOKEN=hunter2 NCCL_DEBUG=INFO\nAWS_SECRET=hunter2 "
        + info("gpu-1", "NCCL_ALGO set by environment to Ring HF_TOKEN=hunter2")
        + json.dumps({"token": "hunter2", "log": warn("gpu-1", "odd <script> {x}\x1b]0;title\x07"), "pw": "hunter2"})
    )
    path = write(text)
    for words in (["explain"], ["collect", "--format=json"], ["diff", "--rules-only", "--format=html"]):
        said = configcheck(*words, "--from", path).said
        assert ("odd <script>" in said) != ("html" in words[-1]) and "odd" in said
        assert "hunter2" not in said and "\x1b" not in said and "\x07" not in said


@pytest.mark.parametrize(
    "content",
    ["epoch 1\nWatchdog caught collective operation timeout\n", "NCCL version 2.18.1+cuda12.1\n", b"\0\1\2" * 99],
)
def test_a_file_with_no_record_says_how_to_get_one(write, content):
    result = configcheck("explain", "--from", write(content))
    assert (result.code, "NCCL_DEBUG=INFO" in result.err) == (2, True)


def test_too_many_processes_are_refused(write, monkeypatch):
    monkeypatch.setattr(reader, "MAX_PROCESSES", 3)
    with pytest.raises(ConfigcheckError, match="more than 3 processes"):
        explained(write(started(4)))


def test_up_to_2_21_the_release_is_rank_0s_alone(write):
    text = (
        started(2).replace("NCCL INFO NCCL version", "NCCL INFO").replace("\n", "\nNCCL version 2.18.1+cuda12.1\n", 6)
    )
    text = text.replace("NCCL version 2.18.1+cuda12.1\n", "", 5)
    assert {node: seen.get("library") for node, seen in choices(write(text)).items()} == {
        "gpu-1": "2.18.1",
        "gpu-2": None,
    }


@pytest.mark.parametrize(("ending", "way"), [("/GDRDMA", "on"), ("(3)/GDRDMA/Shared", "on"), ("", "disabled")])
def test_gpu_direct_is_read_from_the_channels_and_not_from_the_gdr_flag(write, ending, way):
    channel = info("gpu-1", f"Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0{ending}")
    text = started(2) + info("gpu-1", "Connected all rings, use ring PXN 0 GDR 1") + channel
    assert {node: seen.get("gpuDirectRdma") for node, seen in choices(write(text)).items()} == {
        "gpu-1": way,
        "gpu-2": None,
    }


@pytest.mark.parametrize("pid", [70, 90], ids=["the same process IDs", "new ones"])
def test_of_several_runs_the_last_gives_the_choices_and_the_earlier_ones_fault_only_warns(write, pid):
    first = started(2, "Socket") + warn("gpu-2", "Cuda failure 2 'out of memory'")
    path = write(first + started(2, "IB", pid, identity="0x77"))
    assert {seen["transport"] for seen in choices(path).values()} == {"IB"}
    assert explained(path).opening.leads[0].text.startswith("in an earlier run, the GPU has no memory")
    assert configcheck("diff", "--from", path, "--peers").code == 0


def test_ranks_whose_files_were_joined_are_one_run(write):
    ranks = [
        info("gpu-1", f"Using network {n}", pid) + step("gpu-1", pid, 2, "COMPLETE", pid)
        for pid, n in enumerate(["Socket", "IB"])
    ]
    assert choices(write("".join(ranks)))["gpu-1"]["transport"] == "Socket / IB"


def test_a_fault_is_found_deep_in_a_flood_of_other_warnings(write):
    completion = "NET/IB : Got completion from peer 10.0.0.2<4242> with error {}, opcode 0, len 0, vendor err 81"
    flood = warn("gpu-1", completion.format(5)) * 20_000
    path = write(started(2) + flood + warn("gpu-2", completion.format(4)) + flood)
    lead = explained(path).opening.leads[0]
    assert (nodes_of(lead), "ACS" in lead.text, lead.source) == (["gpu-2"], True, f"{path}:40012")


def test_each_row_of_the_table_is_the_first_to_match_its_examples_and_says_what_to_do():
    for row in all_messages():
        assert [message_in(text, False, row.place) for text in row.examples] == [row] * len(row.examples) != []
        assert row.source and row.releases and (row.role is Role.HARMLESS or (row.means and row.fix))


def test_the_words_of_2_3_and_a_name_that_was_hidden_before_sharing(write):
    text = info("<node1>", "NET : Using interface ib0:10.0.0.1<0>") + info("<node1>", "Using internal Network Socket")
    seen = choices(write(text + "[1,0]<stdout>" + info("", "Connected all rings")))
    assert {node: (each["interface"], each["transport"]) for node, each in seen.items()} == {"node1": ("ib0", "Socket")}


def test_a_log_that_repeats_itself_for_long_keeps_its_answers_and_shows_what_is_new(write):
    path = write(started(7) * 1200 + warn("gpu-2", "Cuda failure 2 'out of memory'"))
    assert [nodes_of(lead) for lead in explained(path).opening.leads] == [["gpu-2"]]
    assert choices(path) == choices(write(started(7)))


def test_a_change_in_the_last_of_many_equal_runs_is_seen(write):
    path = write(started(7) * 300 + started(7).replace("gpu-2:70:70 [0] NCCL INFO Using network IB\n", SOCKET))
    assert nodes_of(explained(path).opening.leads[0]) == ["gpu-2"]


def test_a_flood_hides_neither_another_host_nor_a_later_run_with_the_same_warning(write):
    flood = warn("gpu-1", fault := "Cuda failure 2 'out of memory'", time="2026-03-01 10:00:01") * 4000
    path = write(started(3) + flood + started(3, identity="0x77") + flood + warn("gpu-2", fault) + flood)
    lead = explained(path).opening.leads[0]
    assert (nodes_of(lead), lead.text.startswith("the GPU has no memory")) == (["gpu-1", "gpu-2"], True)


def test_each_hosts_gpu_direct_is_read_however_many_channels_come_first(write, monkeypatch):
    monkeypatch.setattr(lines, "_READ_IN_FULL", 0)
    direct, far = info("gpu-1", f"{CHANNEL}/GDRDMA") * 3000, info("gpu-2", CHANNEL) * 3000
    earlier = started(3) + info("gpu-3", f"{CHANNEL}/GDRDMA") + direct
    last = direct + info("gpu-3", CHANNEL) + direct + far + info("gpu-2", f"{CHANNEL}/GDRDMA") + far
    seen = choices(write(earlier + started(3, identity="0x77") + last))
    assert [each.get("gpuDirectRdma") for each in seen.values()] == ["on", "on", "disabled"]


@pytest.mark.parametrize(
    "other",
    [
        "HF_TOKEN=hunter2",
        " postgres://me:hunter2@db",
        '{"pw": "hunter2"}',
        " api_key: hunter2",
        " Authorization: Bearer hunter2",
        " hf_hunter2AbCdEfGhIjKlMnOpQrSt",
        "\x1b[2Khunter2",
    ],
)
def test_a_warning_is_cut_where_another_programs_text_shows(write, other):
    (lead,) = explained(
        write(started(2) + warn("gpu-1", f"Cuda failure 2 'out of memory' at 0x7f{other}"))
    ).opening.leads
    assert lead.quote.startswith("Cuda failure 2 'out of memory' at") and "hunter2" not in lead.quote


def test_no_message_of_the_table_is_taken_for_another_programs_text():
    examples = [text for row in all_messages() for text in row.examples]
    assert list(map(reader._quote, examples)) == [" ".join(text.split()) for text in examples]


def test_a_log_that_broke_off_is_not_said_to_lack_nccls_lines():
    def broken():
        yield b"starting\n"
        raise OSError

    with pytest.raises(OSError):
        (logs := reader.LogReader()).read(broken(), "log")
    assert with_logs(Snapshot([]), logs).notes == []


@pytest.mark.parametrize("damaged", ["", "ssh: connect to host gpu-9: No route to host\n", b"\0" * 99, 'des": []}'])
@pytest.mark.parametrize("log", ["job.log", "nodes/job.log"])
def test_a_log_does_not_excuse_a_damaged_file_among_snapshots(write, damaged, log):
    good, bad = write({"nodes": [{"name": "gpu-1", "facts": {}}]}, "nodes/gpu-1.json"), write(damaged, "nodes/9.json")
    with pytest.raises(ConfigcheckError, match=bad.name):
        explained(good, bad, write(started(2), log))


@pytest.mark.parametrize(
    "damaged",
    ['me": "a", "facts": {}}]}', '{"nodes": [{"name": "a", "facts": {"x": "a:1:1 [0] NCCL INFO Using network IB'],
)
def test_a_part_of_a_snapshot_is_an_error_also_beside_a_log(write, damaged):
    with pytest.raises(ConfigcheckError, match=r"not valid JSON|no snapshot"):
        explained(write(damaged, "a.json"), write(started(2), "job.log"))


def test_a_probes_output_is_found_after_a_long_log(write):
    path = write(started(2) + "step\n" * 300_000 + "@configcheck-probe 1\n@node gpu-9\n")
    nodes = collect(Targets(snapshot=path)).nodes
    assert {node.name: "cut short" in (node.error or "") for node in nodes} == {"gpu-1": 0, "gpu-2": 0, "gpu-9": 1}


def test_a_rule_with_two_reasons_has_one_line_in_the_table(write):
    path = write(started(2) + warn("gpu-1", "first oddity") + warn("gpu-1", "second oddity"))
    out = configcheck("diff", "--from", path, "--rules-only").out
    rows = [line for line in out.splitlines() if line.endswith("rule.ncclLog")]
    assert (len(rows), "first" in out, "second" in out) == (1, True, True), out
