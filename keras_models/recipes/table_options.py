"""The options of every task that reads users' tables."""

from keras_models.recipes.settings import Options, option


class TableOptions(Options):
    missing: list[str] | None = option(
        None, "values that mean missing, such as -1 999; or none, if such numbers are real", "VALUE"
    )
    encoding: str | None = option(
        None, "of the table, such as cp1251 (default: Unicode or Windows-1252)", "NAME"
    )

    @property
    def missing_values(self) -> list[str] | None:
        """`--missing none` gives an empty list."""
        return self.missing and ([] if self.missing == ["none"] else ",".join(self.missing).split(","))


class LabelOptions(Options):
    classes: str | None = option(None, "use only these; of two, the second is the positive one", "A,B")
    regression: bool = option(False, "predict a number, even if it has few values")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.classes is not None and self.regression:
            raise ValueError("--classes is not allowed with --regression")
        if (names := self.class_names) and (len(names) < 2 or not all(names)):
            raise ValueError(f"--classes needs two or more names with commas between, not {self.classes!r}")

    @property
    def class_names(self) -> list[str] | None:
        return None if self.classes is None else [name.strip() for name in self.classes.split(",")]
