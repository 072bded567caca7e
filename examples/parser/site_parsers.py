from configcheck.parsers import Absent, Fact, Found, Kind, Output, Parser


class LustreVersion(Parser):
    """The Lustre client's version."""

    name = "lustreVersion"
    kind = Kind.VERSION
    script = "show /sys/fs/lustre/version"

    def parse(self, output: Output) -> Fact:
        if not output.file:
            return Absent("the Lustre client is not loaded")
        path, text = output.file
        return Found(text.strip(), source=path)
