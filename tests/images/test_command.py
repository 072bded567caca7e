"""What a user sees while an image is read."""

import os
import pty
import signal
import subprocess
import termios
import threading
from contextlib import suppress

from tests.rig import cli, oci, training_image
from tests.rig.registry import server


def test_a_terminal_gets_a_bar_of_bytes(new_folder):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [cli.PROGRAM, "explain", "--image", training_image.build(new_folder())]
    with subprocess.Popen(command, env=cli.ENV | {"HOME": str(new_folder())}, stdout=subprocess.DEVNULL, stderr=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    assert b"reading the image" in shown and b"B/s" in shown


def test_a_damaged_layer_is_an_error(new_folder):
    reference = oci.build(new_folder(), training_image.files(), pack=lambda data: oci.packed(data)[:-30])
    result = cli.configcheck("diff", "--rules-only", "--image", reference)
    assert (result.code, result.out) == (2, "")
    assert f"image {reference}: layer sha256:" in result.err


def test_an_interrupt_does_not_wait_for_a_stalled_layer(new_folder):
    layout, asked, ended = oci.Layout(new_folder()), threading.Event(), threading.Event()
    manifest = layout.image({"a": "1"})

    def answer(request):
        name = request.path.rpartition("/")[2]
        body = layout.path({"digest": name} if ":" in name else manifest).read_bytes()
        if body.startswith(b"{"):
            return 200, {}, body
        asked.set()
        ended.wait(50)
        return None

    with server(answer) as host:
        process = cli.start("explain", "--image", f"{host}/train", env={"HOME": new_folder()})
        assert asked.wait(50)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(30) == 130
        finally:
            ended.set()
    cli.finish(process)
