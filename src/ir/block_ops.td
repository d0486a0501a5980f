// What a GPU block does with shared memory and with its asynchronous units.
include "ir/dialect.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

class Tw_EffectOp<string mnemonic, list<Trait> traits = []>
    : Tw_Op<mnemonic, !listconcat([MemoryEffects<[MemRead, MemWrite]>], traits)>;

def Tw_SharedOp : Tw_Op<"shared"> {
  let summary = "A buffer that lives until its last use";
  let results = (outs Res<Tw_Shared, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Tw_WriteSharedOp : Tw_EffectOp<"write_shared"> {
  let summary = "Of the threads that hold an element, the first writes it";
  let arguments = (ins Tw_Tile:$value, Tw_Shared:$buffer);
  let assemblyFormat = "$value `,` $buffer attr-dict `:` type($value) `,` qualified(type($buffer))";
}

def Tw_ReadSharedOp : Tw_Op<"read_shared", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads a buffer into any layout";
  let description = [{
    With `starts` and `steps` it reads as `tw.slice` does, and positions outside the buffer are unspecified.
    Without them a result of another shape reads as `tw.reshape` does.
  }];
  let arguments = (ins Tw_Shared:$buffer, OptionalAttr<DenseI64ArrayAttr>:$starts,
                       OptionalAttr<DenseI64ArrayAttr>:$steps);
  let results = (outs Tw_Tile:$result);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer)) `->` type($result)";
}

def Tw_ClearSharedOp : Tw_EffectOp<"clear_shared"> {
  let summary = "Zeroes the positions from `valid` on along `axis`";
  let arguments = (ins Tw_Shared:$buffer, I64:$valid, I32Attr:$axis);
  let assemblyFormat = "$buffer `axis` $axis `from` $valid attr-dict `:` qualified(type($buffer))";
}

def Tw_BarrierOp : Tw_EffectOp<"barrier"> {
  let summary = "Orders the threads that hold tiles; `fenced` also shows their writes to asynchronous units";
  let arguments = (ins UnitAttr:$fenced);
  let assemblyFormat = "(`fenced` $fenced^)? attr-dict";
}

// A channel is a queue of slots. Its producer acquires, fills and commits them; its consumer waits for them and
// releases them. Each of those steps takes the slots in order, so no operation needs to name one, and passes may
// split loops or delay a release without carrying a cursor.

def Tw_ChannelOp : Tw_EffectOp<"channel"> {
  let description = [{
    With `engine` the copy engine fills the slots; otherwise the consumer's own threads do. Where `sharers` is
    not 1, all the blocks of a cluster take slots together, so that each may fill the others'.
  }];
  let arguments = (ins I32Attr:$stages, UnitAttr:$engine, Optional<I32>:$sharers);
  let results = (outs Tw_Channel:$result);
  let assemblyFormat = [{
    `stages` $stages (`engine` $engine^)? (`sharers` $sharers^)? attr-dict `:` qualified(type($result))
  }];
}

class Tw_ChannelStep<string mnemonic, string text> : Tw_EffectOp<mnemonic> {
  let summary = text;
  let arguments = (ins Tw_Channel:$channel);
  let assemblyFormat = "$channel attr-dict `:` qualified(type($channel))";
}

class Tw_SlotStep<string mnemonic, string text> : Tw_ChannelStep<mnemonic, text> {
  let results = (outs Variadic<Tw_Shared>:$buffers);
  let assemblyFormat = "$channel attr-dict `:` qualified(type($channel)) `->` qualified(type($buffers))";
}

def Tw_AcquireOp : Tw_SlotStep<"acquire", "The next slot to fill, once it is free">;
def Tw_CommitOp : Tw_ChannelStep<"commit", "Closes the copies started since the last commit, which may be none">;
def Tw_WaitOp : Tw_SlotStep<"wait", "The next slot to read, once it is full">;
def Tw_ReleaseOp : Tw_ChannelStep<"release", "Frees the oldest slot that is being read">;

def Tw_FillOp : Tw_EffectOp<"fill", [AttrSizedOperandSegments]> {
  let summary = "Starts the threads' copy of what `tw.load` would read, with fill 0, into an acquired buffer";
  let description = [{
    One with `only_if` needs no branch, and may start its copies at any time before the commit.
  }];
  let arguments = (ins Tw_View:$view, Variadic<Tw_Value>:$indices, Variadic<I64>:$valid, DenseI32ArrayAttr:$axes,
                       Optional<I1>:$only_if, Tw_Shared:$buffer);
  let assemblyFormat = [{
    $buffer `from` $view `[` $indices `:` type($indices) `]` `axes` $axes `valid` `[` $valid `]`
    (`if` $only_if^)? attr-dict `:` qualified(type($buffer)) `,` qualified(type($view))
  }];
}

// In the next two, `corner` has a coordinate for each axis of the map, and a tile's rows run along `row_axis`.
// A load may list several corners, one after another, which share out the rows equally and in order.

def Tw_LoadBoxesOp : Tw_EffectOp<"load_boxes", [AttrSizedOperandSegments]> {
  let summary = "Starts the engine's copy into an acquired buffer";
  let description = [{
    `multicast` blocks, whose ranks in the cluster are `spacing` apart, load the same: each sends some of the boxes
    to all of them. Where `alone` holds they do not after all, and each copies its own.

    Boxes that lie past `needed_rows` or `needed_columns` may hold anything. Where `once` holds, the cache need not
    keep what is loaded.
  }];
  let arguments = (ins Tw_TensorMap:$map, Variadic<I32>:$corner, Optional<I1>:$alone, Optional<I32>:$needed_rows,
                       Optional<I32>:$needed_columns, Optional<I1>:$once, I32Attr:$row_axis, Tw_Shared:$buffer,
                       DefaultValuedAttr<I32Attr, "1">:$multicast, DefaultValuedAttr<I32Attr, "1">:$spacing);
  let assemblyFormat = [{
    $buffer `from` $map `[` $corner `]` `rows` $row_axis (`alone` $alone^)?
    (`needed_rows` $needed_rows^)? (`needed_columns` $needed_columns^)? (`once` $once^)? attr-dict `:`
    qualified(type($buffer))
  }];
}

def Tw_StoreBoxesOp : Tw_EffectOp<"store_boxes"> {
  let summary = "Each warp passes its part of an accumulator to the engine, through its own part of `staging`";
  let description = [{
    Memory is contiguous along the tile's axis `inner`. A `deferred` store only sets the tile aside in registers,
    in place of the last one, and leaves its boxes to `tw.send_boxes`.
  }];
  let arguments = (ins Tw_TensorMap:$map, Variadic<I32>:$corner, I32Attr:$row_axis, Tw_Tile:$value,
                       Tw_Shared:$staging, DefaultValuedAttr<I32Attr, "1">:$inner, UnitAttr:$deferred);
  let assemblyFormat = [{
    $value `to` $map `[` $corner `]` `rows` $row_axis `through` $staging (`deferred` $deferred^)? attr-dict `:`
    type($value) `,` qualified(type($staging))
  }];
}

def Tw_SendBoxesOp : Tw_EffectOp<"send_boxes"> {
  let summary = "Sends the next box that the deferred store through `staging` has left, if any, or `all` of them";
  let arguments = (ins Tw_Shared:$staging, UnitAttr:$all);
  let assemblyFormat = "(`all` $all^)? `through` $staging attr-dict `:` qualified(type($staging))";
}

def Tw_FinishStoresOp : Tw_EffectOp<"finish_stores"> {
  let summary = "Waits until the engine has read all of `staging`";
  let arguments = (ins Tw_Shared:$staging);
  let assemblyFormat = "$staging attr-dict `:` qualified(type($staging))";
}

def Tw_RolesOp : Tw_Op<"roles", [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let summary = "The grid's threads run `consumer`, and one more runs `producer`; only channels cross";
  let regions = (region SizedRegion<1>:$producer, SizedRegion<1>:$consumer);
  let assemblyFormat = "attr-dict-with-keyword `producer` $producer `consumer` $consumer";
}

def Tw_TakeTurnOp : Tw_EffectOp<"take_turn"> {
  let summary = "Waits until the team before this one has passed its turn. It orders no memory";
  let assemblyFormat = "attr-dict";
}

def Tw_PassTurnOp : Tw_EffectOp<"pass_turn"> {
  let summary = "Lets the next team take its turn";
  let assemblyFormat = "attr-dict";
}

// A pending value is used once: it stands for registers that are updated in place.

def Tw_BeginOp : Tw_EffectOp<"begin"> {
  let summary = "Hands a tile to the matrix unit; without one, the first product overwrites";
  let arguments = (ins Optional<Tw_Tile>:$initial);
  let results = (outs Tw_Pending:$result);
  let assemblyFormat = "(`(` $initial^ `:` type($initial) `)`)? attr-dict `:` qualified(type($result))";
}

def Tw_MmaOp : Tw_EffectOp<"mma", [AllTypesMatch<["acc", "result"]>]> {
  let summary = "Starts `acc + a @ b`, or where `overwrites` holds, just `a @ b`";
  let arguments = (ins AnyTypeOf<[Tw_Tile, Tw_Shared]>:$a, Tw_Shared:$b, Tw_Pending:$acc, Optional<I1>:$overwrites);
  let results = (outs Tw_Pending:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $acc (`overwrites` $overwrites^)? attr-dict `:` type($a) `,` qualified(type($b)) `,`
    qualified(type($acc))
  }];
}

def Tw_DrainOp : Tw_EffectOp<"drain"> {
  let summary = "Waits for all products but the last `keep`";
  let arguments = (ins I32Attr:$keep);
  let assemblyFormat = "`keep` $keep attr-dict";
}

def Tw_AwaitOp : Tw_EffectOp<"await", [TypesMatchWith<"result is the pending tile", "input", "result",
                                                     "::llvm::cast<PendingType>($_self).getTile()">]> {
  let summary = "Waits for all products but the last `keep`, which are other tiles', and gives this one back";
  let arguments = (ins Tw_Pending:$input, DefaultValuedAttr<I32Attr, "0">:$keep);
  let results = (outs Tw_Tile:$result);
  let assemblyFormat = "$input attr-dict `:` qualified(type($input))";
}

def Tw_BlockIndexOp : Tw_Op<"block_index", [Pure]> {
  let summary = "An index of the user's grid, worked out as `input`, and known to be from 0 to below `extent`";
  let arguments = (ins I64:$input, I64:$extent);
  let results = (outs I64:$result);
  let assemblyFormat = "$input `below` $extent attr-dict";
}

def Tw_PointerIntoOp : Tw_Op<"pointer_into", [Pure]> {
  let summary = "The first element of a buffer without a swizzle, for views that only read it";
  let arguments = (ins Tw_Shared:$buffer);
  let results = (outs Tw_Pointer:$result);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer)) `->` qualified(type($result))";
}
