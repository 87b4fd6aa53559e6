"""A pytest plugin that plays a test its stored run, and fails it if the requests have drifted.

    def test_fixes_the_bug(promptkit_run):
        run_agent(OpenAI(base_url=promptkit_run.base_url), "Fix the bug.")

`stored` is the file's format, and `blessing` brings a file up to date.
"""
