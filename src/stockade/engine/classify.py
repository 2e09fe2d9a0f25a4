"""Turns the facts of a run into its status and the reason for it."""

from collections.abc import Mapping, Sequence

from stockade.backends.protocol import SIGKILL
from stockade.engine.output import FLOOD_FACTOR
from stockade.engine.step import Facts
from stockade.engine.watchdog import Stop
from stockade.model.limits import AppliedLimits
from stockade.model.result import SIGNALS, SecurityEvent, Status, our_fault


def classify(
    facts: Facts, limits: AppliedLimits, heap_exhausted: str | None, breaches: Sequence[SecurityEvent] = ()
) -> tuple[Status, str | None]:
    ending, usage = facts.ending, facts.ending.usage
    # A program may have ended by itself in the instant before the watchdog's kill.
    stop = facts.stop if ending.signal == SIGKILL else None
    if ending.security_events or breaches:
        return Status.SECURITY_VIOLATION, breach_reason((ending.security_events or breaches)[0])
    if failure := ending.failure or facts.report.failure:
        return Status.INTERNAL_ERROR, our_fault(failure)
    if usage.starved_of_memory:
        return Status.INTERNAL_ERROR, our_fault("the host ran out of memory before the run reached its own limit")
    if usage.out_of_memory or (heap_exhausted and facts.complained(heap_exhausted)):
        return Status.MEMORY_LIMIT_EXCEEDED, f"The program needed more than its {limits.memory_bytes} bytes of memory."
    if facts.flooded:
        flood_bytes = limits.output_bytes * FLOOD_FACTOR
        return Status.OUTPUT_LIMIT_EXCEEDED, f"The program wrote more than {flood_bytes} bytes to one stream."
    if facts.report.out_of_fuel:
        return Status.TIMEOUT, f"The program used up its fuel limit of {limits.fuel}."
    if stop is Stop.WALL_TIME:
        return Status.TIMEOUT, f"The program ran past its wall time limit of {limits.wall_time_ms} ms."
    if usage.cpu_user_ns + usage.cpu_system_ns > limits.cpu_time_ms * 1_000_000:
        return Status.TIMEOUT, f"The program used more than its CPU time limit of {limits.cpu_time_ms} ms."
    if stop is Stop.OVERLOAD:
        return Status.INTERNAL_ERROR, our_fault("the host was too busy to give the run its share of the CPU")
    if facts.report.trap:
        return Status.RUNTIME_ERROR, f"The program was ended by a trap: {facts.report.trap}."
    if ending.signal:
        return Status.RUNTIME_ERROR, f"The program was ended by {signal_name(ending.signal)}."
    if ending.exit_code:
        return Status.RUNTIME_ERROR, f"The program exited with code {ending.exit_code}."
    return Status.SUCCESS, None


def classify_compiler(facts: Facts, limits: AppliedLimits, most_bytes: int) -> tuple[Status, Status, str | None]:
    """The compiler's own status, then the status and reason of the run that it was compiling for."""
    own, reason = classify(facts, limits, None)
    if own is Status.RUNTIME_ERROR:
        return Status.COMPILE_ERROR, Status.COMPILE_ERROR, "The program does not compile."
    if own is Status.SUCCESS and not facts.collected.complete:
        return own, Status.COMPILE_ERROR, f"The compiled program is larger than {most_bytes} bytes."
    passes_on = own in (Status.SUCCESS, Status.SECURITY_VIOLATION, Status.INTERNAL_ERROR)
    return own, own if passes_on else Status.COMPILE_ERROR, reason and reason.replace("The program", "The compiler")


def runtime_breaches(facts: Facts, signs: Mapping[str, str]) -> list[SecurityEvent]:
    """The rules of the strict policy that the runtime itself enforces, known by the error that ended the program."""
    failed = facts.ending.exit_code != 0
    return [SecurityEvent("policy", rule, sign) for rule, sign in signs.items() if failed and facts.complained(sign)]


def breach_reason(event: SecurityEvent) -> str:
    if event.kind == "policy":
        return f"The program broke the strict policy's rule {event.name}: {event.detail}."
    return f"The program made a forbidden call: {event.detail}."


def signal_name(number: int) -> str:
    """Most real-time signals have only a number."""
    return f"SIG{SIGNALS[number - 1] if number <= len(SIGNALS) else number}"
