"""Which GPU this machine has, if any. The drivers load only when that is first asked."""

from __future__ import annotations

from explorer.base.errors import HloError
from explorer.base.options import Options
from explorer.base.targets import NAMED_GPUS, SIM, Target


def gpu_at_hand(options: Options) -> Target:
    """The newest architecture that it can run: the driver compiles PTX for an older one on a newer GPU."""
    from explorer.runtime.cuda.drivers import open_device

    major, minor = open_device(options.driver).capability
    known = [target for target in NAMED_GPUS if (target.capability or 0) <= 10 * major + minor]
    if not known:
        cause = f"this GPU is sm_{major}{minor}, but the oldest that we compile for is {NAMED_GPUS[0].architecture}"
        raise HloError(cause, hint='target="sim" runs the PTX on the simulator.')
    return known[-1]


def why_no_gpu(options: Options) -> HloError | None:
    """What keeps the target "cuda" from running."""
    try:
        gpu_at_hand(options)
    except HloError as error:
        return error
    return None


def is_simulated(target: Target, options: Options) -> bool:
    """Whether PTX for this target has only the simulator to run on."""
    return target == SIM or (target.on_cuda and why_no_gpu(options) is not None)
