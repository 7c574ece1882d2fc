"""Users' tables: reading CSV, TSV and xlsx files, and parsing their columns into labels and features."""
