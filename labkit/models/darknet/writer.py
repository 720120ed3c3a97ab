"""Writing a cfg, layer by layer."""


class CfgWriter:
    def __init__(self, side: int) -> None:
        self.sections: list[str] = []
        self.add("net", width=side, height=side, channels=3)

    @property
    def last(self) -> int:
        """The number by which a route names the newest layer."""
        return len(self.sections) - 2

    def add(self, kind: str, **settings: object) -> None:
        self.sections.append("".join([f"[{kind}]\n", *(f"{key}={value}\n" for key, value in settings.items())]))

    def convolve(self, filters: int, size: int, stride: int = 1, activation: str = "leaky", **more: object) -> None:
        """With a batch norm, and padded to keep the size."""
        settings = {"filters": filters, "size": size, "stride": stride, "pad": 1, "activation": activation, **more}
        self.add("convolutional", batch_normalize=1, **settings)
