"""The time and memory that `keyweir story` takes for a million events."""

from tests.lab import Lab, python

EVENTS = 1_000_000

# One real compiler-like run is repeated with new numbers, or with new words so that nothing folds.
TELL = """
    import json, os, subprocess, sys
    binary, record, total, differ = sys.argv[1:]
    events = [json.loads(line) for line in open(record) if "touch" in line]
    uid = events[0]["process"]["uid"]
    for event in events:
        event["metadata"]["sequence"] = "@sequence"
    lines = [json.dumps(event).replace('"@sequence"', "@sequence") for event in events]

    story = subprocess.Popen([binary, "story", "--audit", "-", "--html", "-"],
                             stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)
    letters = str.maketrans("0123456789", "abcdefghij")
    for number in range(int(total)):
        run = str(number // len(lines))
        line = lines[number % len(lines)].replace("@sequence", str(number + 1)).replace(uid, run)
        print(line.replace("unit", run.translate(letters) if differ else run), file=story.stdin)
    story.stdin.close()
    _, status, usage = os.wait4(story.pid, 0)
    print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
    sys.exit(status != 0)
"""


def measure_story(lab: Lab) -> None:
    record = lab.folder / "sample.jsonl"
    lab.run(["touch", "unit"], audit=record).ok()

    print(f"The story of {EVENTS:,} events, as a page")
    for label, differ in (("runs that fold", ""), ("runs that all differ", "yes")):
        told = lab.spawn(python(TELL, lab.binary, record, EVENTS, differ)).wait(timeout=600).ok()
        seconds, kilobytes = map(float, told.stdout.split())
        print(f"  {label:24} {seconds:5.1f} s of CPU   peak RSS {kilobytes / 1024:4.0f} MB")
