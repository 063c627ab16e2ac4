"""The reader fails on a broken example, and keeps to its own addresses. check_examples.py has what needs a server."""

import socket

import pytest

from tests.docs.reader import BrokenExampleError, Reader


@pytest.fixture
def follow(tmp_path):
    def follow(*blocks):
        text = "\n".join(f"```{language}\n{code}\n```" for language, code in blocks)
        (page := tmp_path / "page.md").write_text(f"# A page\n\n{text}\n")
        reader.follow(page)

    with Reader(tmp_path) as reader:
        yield follow


def test_blocks_share_their_variables_and_files(follow):
    follow(
        ("sh", "count=3"),
        ("python", "import os; twice = 2 * int(os.environ['count'])"),
        ("python", "open('twice', 'w').write(str(twice))"),
        ("sh", 'test "$(cat twice)" = 6'),
    )
    with pytest.raises(BrokenExampleError, match="No such file"):
        follow(("sh", "cat twice"))


@pytest.mark.parametrize(
    "block",
    [
        ("sh", "false\ntrue"),
        ("sh", "false | cat"),
        ("sh", "x=$(false; true)"),
        ("sh", "echo $never_set"),
        ("sh", "kitecast trian"),
        ("python", "print(never_set)"),
        ("json", '{"dataset": ...}'),
    ],
)
def test_a_broken_block_is_named(follow, block):
    with pytest.raises(BrokenExampleError, match=r"^page\.md:6\n"):
        follow(("sh", "true"), block)


@pytest.mark.parametrize(
    ("language", "code", "refusal"),
    [
        ("sh", "curl http://127.0.0.1:{port}", "own addresses"),
        ("sh", "echo > /dev/tcp/127.0.0.1/{port}", "own addresses"),
        ("sh", "port={port}; curl --max-time 5 127.0.0.1:$port", "Exit code 7"),
        ("sh", "psql -h 127.0.0.1 -p {port}", "command not found"),
        ("python", "import socket; socket.create_connection(('127.0.0.1', {port}))", "own addresses"),
    ],
)
def test_another_port_cannot_be_reached(follow, language, code, refusal):
    with socket.create_server(("127.0.0.1", 0)) as other:
        with pytest.raises(BrokenExampleError, match=refusal):
            follow((language, code.format(port=other.getsockname()[1])))
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
