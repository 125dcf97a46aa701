import os
import subprocess
import sys


def logged(code, **env):
    """In a process of its own, since logging is set up once for a whole process."""
    setup = (
        "import logging, os, structlog, threadline.logs as logs; logs.configure_logging(); log = structlog.get_logger()"
    )
    done = subprocess.run([sys.executable, "-c", f"{setup}\n{code}"], env=os.environ | env, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
    return done.stderr.decode()


def test_text_from_outside_can_neither_forge_an_entry_nor_drive_the_terminal():
    text = logged(r"log.info('a\nb', thread='\x1b[2J\r'); logging.getLogger('lib').error('c\x07\nd')")
    ours, librarys = text.splitlines()
    assert ours.endswith(r"a\nb thread=\x1b[2J\r")
    assert librarys.endswith(r"c\x07\nd logger=lib")


def test_a_traceback_shows_no_locals_and_no_secrets():
    text = logged(
        "def pay():\n"
        "    card = 'card-' + '4242'\n"
        "    raise ValueError(os.environ['SHOP_KEY'] + ' at nats://me:hunter2@127.0.0.1')\n"
        "try: pay()\n"
        "except ValueError: log.exception('failed'); logging.exception('failed')",
        SHOP_KEY="sk-4f9a8b7c6d5e",
    )
    assert text.count("ValueError: [hidden] at nats://[hidden]@127.0.0.1") == 2
    assert "card-4242" not in text
