"""The rules' names, apart from their code, so that reading a golden does not depend on it."""

RULE_NAMES = (
    "driverLibraryMatch",
    "fabricManagerMatch",
    "gpuVisible",
    "ncclPluginAbi",
    "ncclPluginFound",
    "cudaDriverSupport",
    "visibleDevices",
    "ncclSettingName",
    "ncclSettingTarget",
)
