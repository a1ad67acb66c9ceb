"""What the kernel's sensors see of a sandbox's processes."""

import os
import signal

from tests.lab import python

PYTHON = os.path.realpath("/usr/bin/python3")
ARGV_SIZE = 16384


def test_an_exec_has_its_argv_its_program_and_its_parent(lab):
    script = "echo $$; cd /usr; /bin/echo 'two words' '' é; exit 0"
    result = lab.run(script).ok()

    shell = result.events.one("process.exec", unmapped__argv=["sh", "-c", script])
    echo = result.events.one("process.exec", process__name="echo")
    assert echo.at("unmapped.argv") == ["/bin/echo", "two words", "", "é"]
    assert echo.at("process.cmd_line") == "/bin/echo 'two words' '' é"
    assert echo.at("process.file.path") == os.path.realpath("/bin/echo")
    assert echo.at("process.working_directory") == "/usr"
    assert echo.at("process.xattributes") is None
    assert echo.at("process.parent_process.uid") == shell.at("process.uid")
    assert echo.at("process.parent_process.cmd_line") == shell.at("process.cmd_line")
    assert shell.at("process.namespace_pid") == int(result.stdout.split()[0])
    assert result.events.where("process.exec") == [shell, echo]


def test_a_script_is_shown_with_its_interpreter(lab):
    lab.write("tool.sh", "#!/bin/sh -e\n: > made\n", mode=0o755)

    events = lab.run("./tool.sh first; /bin/cat /bin/cat > /dev/null").ok().events

    process = events.one("file.create").at("actor.process")
    assert process["name"] == "tool.sh"
    assert process["file"]["path"] == os.path.realpath("/bin/sh")
    assert process["xattributes"]["script"] == f"{lab.workspace}/tool.sh"
    assert process["cmd_line"] == "/bin/sh -e ./tool.sh first"
    assert events.one("process.exec", process__name="cat").at("process.xattributes") is None


def test_a_script_is_found_behind_env_and_under_its_interpreters_name(lab):
    lab.write("tool", "#!/usr/bin/env sh\n: > by-env\nexec /bin/true\n", mode=0o755)
    lab.write("sh", "#!/bin/sh\n: > by-namesake\n", mode=0o755)

    events = lab.run("./tool; ./sh").ok().events

    scripts = events.where("file.create").values("actor.process.xattributes.script")
    assert scripts == [f"{lab.workspace}/tool", f"{lab.workspace}/sh"]
    assert events.one("process.exec", process__name="true").at("process.xattributes") is None


def test_an_exit_has_its_status_or_its_signal(lab):
    result = lab.run("/bin/false; sh -c 'kill -TERM $$'; (exit 5); exit 7")

    exits = result.events.where("process.exit", process__name="sh")
    assert result.events.one("process.exit", process__name="false")["exit_code"] == 1
    assert exits.values("exit_code") == [128 + signal.SIGTERM, 5, 7]
    assert exits.values("unmapped.signal") == [signal.SIGTERM, None, None]
    assert result.events.one("sandbox.detach").at("unmapped.exit_code") == result.status == 7


def test_threads_are_their_process_even_when_one_execs(lab):
    source = """
        import os, threading
        def work():
            open("from-thread", "w").close()
            os.execv("/bin/sh", ["sh", "-c", ": > after-exec; exit 3"])
        for _ in range(4):
            threading.Thread(target=int).start()
        threading.Thread(target=work).start()
        threading.Event().wait()
    """
    events = lab.run(python(source)).events

    before = events.one(file__name="from-thread").at("actor.process")
    after = events.one(file__name="after-exec").at("actor.process")
    assert (before["file"]["path"], after["name"]) == (PYTHON, "sh")
    assert before["uid"] == after["uid"]
    assert events.one("process.exit", process__uid=after["uid"])["exit_code"] == 3


def test_a_command_line_of_128_kb_is_cut_and_flagged(lab):
    source = "import os; os.execv('/bin/sh', ['sh', '-c', ': > made', 'x' * (128 * 1024 - 1)])"
    events = lab.run(python(source)).ok().events

    event = events.one("process.exec", process__name="sh")
    assert len("\0".join(event.at("unmapped.argv"))) == ARGV_SIZE
    assert event.at("unmapped.argv_cut") and event.at("metadata.is_truncated")
    assert events.one("file.create").at("actor.process.xattributes.cmd_line_cut")


def test_a_program_run_from_memory_is_flagged(lab):
    source = """
        import os
        program = os.memfd_create("payload")
        os.write(program, open("/bin/true", "rb").read())
        os.execve(program, ["innocent"], {})
    """
    event = lab.run(python(source)).ok().events.one("process.exec", unmapped__argv=["innocent"])

    assert event.at("process.file.path") == "/memfd:payload"
    assert event.at("unmapped.unlinked") and event.at("process.file.is_deleted")


def test_processes_outside_the_sandbox_never_appear(lab):
    first = lab.start("echo ready; read line; /bin/echo first-only")
    assert first.read_line() == "ready"

    lab.node.shell(f"cd {lab.workspace}; touch outside-only; /bin/rm outside-only")
    second = lab.run("touch second-only").ok()
    result = first.wait("\n").ok()

    assert b"outside-only" not in result.audit + second.audit
    assert b"second-only" not in result.audit
    assert b"first-only" not in second.audit
    assert result.events.where("process.exec").values("process.name") == ["sh", "echo"]
