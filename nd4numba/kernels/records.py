"""The records through which Python, the tile loop and the microkernels describe a job.

Every field is an int64, and strides and offsets are in bytes.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

Record: TypeAlias = Any  # one element of a structured array, as Numba sees it

LANES = 16  # of a vector; LLVM spreads them over as many registers as the CPU needs
STREAMS = 4  # distant runs of memory that can share a vector
STREAM_LANES = LANES // STREAMS

# The three dimensions of a block. A loop that advances none of them is OUTER.
BATCH, REDUCE, INNER, OUTER = range(4)

# Where a microkernel finds each operand. The inputs take the slots from 0.
TIMES, LABELS, WEIGHTS, MASK, OUTPUT, INDEX = range(2, 8)
EXTRA = INDEX + 1  # the first of those for further outputs, or for the positions that are binned
SLOTS = EXTRA + 16

# When an operand is copied between its array and a buffer.
BEFORE_TILE, BEFORE_BLOCK, AFTER_BLOCK, AFTER_TILE = range(4)

# Flags that tell a microkernel where a block stands among those of its task.
FIRST_BLOCK, LAST_BLOCK = 1, 2

MOST_LOOPS = 64  # NumPy's limit on the rank
NO_LIMIT = 1 << 62


def record(*fields: Any) -> np.dtype[np.void]:
    """A field is the name of an int64, or NumPy's ``(name, dtype, length)``."""
    return np.dtype([(f, np.int64) if isinstance(f, str) else f for f in fields], align=True)


# An operand's strides as a microkernel sees them, and where to prefetch meanwhile.
SLOT = record(
    *("batch", "reduce", "inner"),
    *("prefetch", "prefetch_batch", "prefetch_group", "prefetch_reduce", "prefetch_inner"),
)

# One loop over blocks. Its extent is ``extent + growth * len(x)``, so that one plan can serve
# arrays of many lengths.
LOOP = record("extent", "growth", "chunk", "dimension")

PLAN = record(
    "kept_loops",  # the first loops choose a tile, and the others a block within it
    "all_loops",
    "partials",  # tasks that share a tile, each with a partial result of its own
    "split",  # accumulators for each slice, side by side in a vector
    "interleaved",  # those of one slice are neighbours
    "width",  # lanes of accumulators for each batch entry
    "pitch",  # the same, once split accumulators have been combined
    "capacity",  # lanes of accumulators in all
    "depth",  # the most rows that are reduced in registers before the accumulators are updated
    "spaced",  # those rows lie far apart in the block
    "banks",  # the records of each group, where labels are scattered; see loops/singly.py
    "carried",  # the accumulators are loaded before each tile
    "maps",  # once a tile is reduced or carried, a second round over its blocks writes the output
    "short_circuits",  # a tile is decided once every byte of its accumulators is set
    "lane_indices",  # the address of each lane's offset in the index
    "groups",  # the extent of the first loop, if each of its positions is a group of rows
    "enter",  # then, the address of ragged.enter_group
    *(
        "prelude",
        "prelude_buffer",
    ),  # a microkernel that makes each block's labels, and their offset
    *("listed", "listed_count"),  # the address of the numbers of the tiles, if only some are wanted
    "pairs",  # the address of a PAIRS, in a job for all pairs
    "blocks_per_launch",  # for one worker, before Python has a chance to handle Ctrl-C
    # The workspace holds each task's partial result, each worker's scratch, and a flag per tile.
    "accumulator_bytes",
    "scratch_start",
    "scratch_bytes",
    "flags_start",
    "flag_count",
    ("block", np.int64, 3),  # the extents of a block, where no loop cuts them
    ("stages", np.int64, 5),  # where the operands of each stage start, and where the last end
    ("slots", SLOT, SLOTS),
    ("loops", LOOP, MOST_LOOPS),
)

# One of the three loops of a copy, which visits ``min(block[dimension] * times, limit)`` elements.
# The innermost copies ``turn`` elements of one row before the next row has its turn.
COPY_LOOP = record("dimension", "times", "limit", "source", "target", "turn")

OPERAND = record(
    "stage",
    "array",  # its place among the views, or -1 for the index, which has no memory
    "itemsize",
    "offset",  # of the first block in the view
    "slot",
    "copy",  # the address of its copy kernel, or 0 if it is used where it lies
    "buffer",
    "rows",  # the address of its ROWS, if ``copy`` is one of those in ragged.py
    "in_accumulators",  # the buffer is counted from the accumulators, not from the scratch
    ("copy_loops", COPY_LOOP, 3),
    ("strides", np.int64, MOST_LOOPS),
)

# Where an operand's rows really lie, in a job whose rows are a group's, or reach past the array.
ROWS = record(
    "copy",  # the address of its copy kernel
    "slot",
    "loop",  # the number of the loop over rows
    "step",  # from one row to the next in its buffer
    "is_output",
    *("first", "end"),  # the rows of the job that it has
    "rank",  # of the reduced axes, once fused
    ("extents", np.int64, MOST_LOOPS),
    ("strides", np.int64, MOST_LOOPS),
)

# An index of labels: addresses of int64 arrays. The runs of equal labels are sorted by group.
RUNS = record(
    "firsts",  # each group's first run, and then the number of runs
    "positions",  # where each run starts, in C order within the reduced axes
    "elements",  # how many elements lie in the runs before each, and then in all
    "count",  # of the runs, with those that are in no group
    *("longest", "typical"),  # the size of the largest group, and of the one that an element is in
)

# For a second look at one of all pairs: a microkernel for a whole slice, and the slices' length and
# strides in their own arrays. And the bytes from one staged plane of each to the next.
PAIRS = record("line", "length", "x_slice", "x_step", "y_slice", "y_step", "x_plane", "y_plane")

# The ``params`` for a matrix of covariances.
MATRIX = record(
    *("is_correlation", "skipna", ("ddof", np.float64), ("min_count", np.float64)),
    "length",  # of a series
    "lows",  # the bytes from a series' centre to what that lacks of its mean
    *("batch", "width"),  # of the largest tile
)

# One of the ops that share a trip through memory: the addresses of its microkernels, and the
# offsets of its memory. Without ``finalize``, the accumulators themselves are the output.
KERNEL = record("process", "combine", "finalize", "map", "accumulators", "params", "result")

# Where a microkernel reads or writes an operand's block, and where that block lies in its array.
PLACE = record("data", "source")

# A worker's position. Fields that other workers touch have cache lines of their own.
CURSOR = record(
    ("block", np.int64, 4),  # the extents of the current block, and 1 for OUTER
    ("places", PLACE, SLOTS),
    *("tiles", "steps"),  # a step is a block's number within its tile
    *("task", "tile", "step", "end_step"),
    "is_mapping",  # the tile's second round has begun
    *("queues_opened", "owner", "first_task", "end_task"),  # of the queue that it is taking from
    ("loops", record("extent", "trips", "position"), MOST_LOOPS),
    *("runs", "first_run", "end_run"),  # the address of a RUNS, and those of the current group
    ("gap", np.int64, 7),
    ("tasks_taken", np.int64, (1,)),  # from the worker's queue, by any worker
    *("is_stale", "float_mode"),
    "is_abandoned",  # the caller has gone, so the worker must write no more to its arrays
    ("second_gap", np.int64, 12),
    "paused",  # only the first worker's is used
    ("last_gap", np.int64, 15),
)

# Windows over several axes; see ``boxes.py``.
# ``tile`` is its results along the axis, and ``index`` the axis' stride in a flat index.
AXIS = record("extent", "before", "window", "mode", "tile", "index")

# One of the arrays. ``size`` is that of an element in its buffer.
ARRAY = record("copy", "size", "buffer", ("strides", np.int64, MOST_LOOPS + 1))

# An op's microkernels, its params, and the offset of its accumulators.
BOX_OP = record("take", "join", "push", "turn", "params", "accumulators")

# ``target = first + second + third``, of which the last is negative if there is none.
JOIN = record("target", "first", "second", "third", "count")

# Its axes are those that only choose the tile; the stream; the rest of the plane; and the line.
BOX = record(
    *("rank", "stream", "inputs", "op_count", "join_count", "is_indexed"),
    "steps",  # in each block
    *("arrays", "ops", "joins"),  # addresses; the ops' outputs follow the inputs
    "slot_bytes",  # from the buffer of one slot to the next; they start the scratch
    # Lanes of accumulators: in a line of the plane, in one of results, and in all of those
    *("pitch", "result_pitch", "results", "capacity"),
    *("joined", "ring"),  # where each starts; the plane is at 0
    ("axes", AXIS, MOST_LOOPS + 1),
)

# One axis of bins, of which there are ``size``. ``edges`` is the address of the first position that
# each of ``count`` can hold, and then of the last that any can. ``(x - edges[0]) * scale`` is
# within ``margin`` of a position's bin, and so within a whole ``reach``.
BINS = record(
    "edges", "count", "size", "reach", "first_step", ("scale", np.float64), ("margin", np.float64)
)
