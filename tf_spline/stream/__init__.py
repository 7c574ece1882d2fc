"""Runs a model of events incrementally, as the events arrive."""

from tf_spline.stream.event_stream import EventStream

__all__ = ["EventStream"]
