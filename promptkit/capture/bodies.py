from promptkit.files.compression import body_text

__all__ = ["body_text"]
