"""From a point in a timeline to the body that Codex sent there.

    draft = Rebuilder(setup, timeline, rollouts).draft(timeline.points[0])

The thread's `setup` holds its `configuration`, its `catalogs` and the rules of its version. Where these
leave a choice there are several `hypotheses`. `body` builds the request under each, from its `instructions`,
`tools`, `items`, `parameters` and any `compaction`, and `assumptions` marks where the results differ.
"""
