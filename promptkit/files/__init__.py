"""Read files that may be damaged, compressed or growing, and write private ones atomically.

    for line, record in read_objects("rollout.jsonl.zst", problems):
        print(line, record["type"])

A damaged line costs only itself, and is reported to `problems`.
"""
