"""A reference mixer. Like the reader, it needs only redis and the standard library."""

from pipeline.mixing.mixer import Candidate, Page, PageValue, mix

__all__ = ["Candidate", "Page", "PageValue", "mix"]
