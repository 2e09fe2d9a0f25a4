"""The conformance and containment suite, which `doctor`, `image check` and pytest run on every backend.

Each program is bounded, and aims only at what its case has set up, so that it is harmless where a layer is missing.
"""

from stockade.doctor.suite import conformance, host, neighbours, network, resources, system_calls
from stockade.doctor.suite.case import Case

CASES = [
    found
    for module in (host, neighbours, network, system_calls, resources, conformance)
    for found in vars(module).values()
    if isinstance(found, Case)
]
