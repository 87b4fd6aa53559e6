from tests.recorder.conftest import client, path, recorder, server

__all__ = ["client", "path", "recorder", "server"]
