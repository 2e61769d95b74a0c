"""The int64 records through which Python describes a job to compiled code."""

from __future__ import annotations

from typing import NamedTuple

# Where a kernel finds each operand. Inputs take the slots from 0.
MOST_INPUTS = 4
WEIGHTS, MASK, OUTPUT, INDEX = range(MOST_INPUTS, MOST_INPUTS + 4)
SLOTS = INDEX + 1

NO_LIMIT = 1 << 62

# When an operand is moved between its array and a buffer.
BEFORE_TILE, BEFORE_BLOCK, AFTER_BLOCK, AFTER_TILE = range(4)

# Where a block stands among those of its task; these may be combined.
FIRST_BLOCK, LAST_BLOCK = 1, 2

# What one launch does; these may be combined.
START, SWEEP, JOIN, FINISH = 1, 2, 4, 8
EVERY_PHASE = START | SWEEP | JOIN | FINISH

# One execution is a Python tuple of arrays: the header; room for flags, partial states and the
# workers' scratch; the parameters; and then the operands.
HEADER, WORK, PARAMS, OPERANDS = range(4)

# Each worker's scratch ends with its queue, in cache lines of its own.
QUEUE_BYTES = 128


class Header(NamedTuple):
    tiles: int
    splits: int
    steps: int
    items: int  # the block's sides where no loop cuts them
    rows: int
    lanes: int
    wrap: int
    dealt: int
    width: int  # lanes of state per item while sweeping
    pitch: int  # and once wrapped rows have been merged
    capacity: int  # lanes of state in all
    depth: int  # most rows folded in registers before they are merged into the state
    spaced: int  # those rows are spread over the block
    carried: int  # the state is loaded before a tile, not started afresh
    stops: int  # a tile is decided once every byte of its state is set
    flag_bytes: int
    state_bytes: int
    scratch_bytes: int
    lane_indices: int  # address of each lane's offset in the index
    slots: int  # each table's address, and its length
    loops: int
    kept_count: int
    loop_count: int
    moves: int
    moments: int  # address of where each moment's moves start, and where the last ends
    members: int
    member_count: int


class Queue(NamedTuple):
    """The tasks that a worker has yet to do."""

    next: int
    end: int


class LoopRecord(NamedTuple):
    trips: int
    extent: int
    chunk: int
    side: int


class Slot(NamedTuple):
    """Byte strides of an operand as the kernel sees it, and of the memory to fetch meanwhile."""

    item: int = 0
    row: int = 0
    lane: int = 0
    ahead: int = 0
    ahead_item: int = 0
    ahead_group: int = 0
    ahead_row: int = 0
    ahead_lane: int = 0


class Place(NamedTuple):
    """Where an operand's current block is."""

    data: int
    source: int


class Frame(NamedTuple):
    """The current block. A :class:`Place` for each slot follows it."""

    items: int
    rows: int
    lanes: int
    outside: int  # always 1


class Move(NamedTuple):
    """An operand's part in the walk."""

    when: int
    array: int  # its place in the call, or -1 for the index, which has no memory
    offset: int
    strides: int  # address of its stride in each loop
    slot: int  # or -1
    mover: int  # or 0 to use it where it lies
    buffer: int
    in_state: int  # the buffer is counted from the state, not from the scratch
    sides: int  # address of three Side records, innermost first


class Side(NamedTuple):
    """One of a mover's three loops: ``min(frame[side] * times, limit)`` elements."""

    side: int
    times: int
    limit: int
    source: int
    target: int
    turn: int = NO_LIMIT  # of the innermost: elements copied before the next row has its turn


class Member(NamedTuple):
    """One of the kernels that share a job's trip through memory."""

    sweep: int
    merge: int
    finish: int  # or 0 to hand out the state itself
    state: int
    params: int
    result: int
