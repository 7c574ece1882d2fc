"""Readers that turn downloaded data sets into graphs and arrays."""
