"""Rollout files, from their lines to a timeline of steps and requests.

    timeline = read_timeline([read_header(path, problems)], relatives, Rollouts(problems))

`requests` holds the rules of where a request begins and ends. The `survey` uses them only to count. The
`timeline` also keeps the `steps` of the context, fed from the files of the thread's `lineage`. From those
steps, `context` loads what the model saw and `transcript` what a person reads.
"""
