// RUN: tilewright-opt %s -split-input-file --tw-plan --tw-assign-layouts --tw-stage-stores --tw-stage-loads \
// RUN:   --tw-map-grid --tw-split-roles --tw-prefetch --tw-overlap --tw-allocate --tw-synchronize \
// RUN:   --tw-to-threads | FileCheck %s --implicit-check-not="tensor<" --implicit-check-not=tw.block_index

// No tile may be left anywhere. The simulator's tests check what the code computes.
!ptr = !tw.ptr<f16>
!view = !tw.view<f16, 2>
!tile = tensor<64x64xf16>
!acc = tensor<64x64xf32>
!short = tensor<32xi64>
module attributes {tw.target = "sm_80"} {

// CHECK-LABEL: func.func @aligned_rows_move_in_vectors
// CHECK:       tw.call "load_global{{.*}}" [8 : i32]
// CHECK:       tw.call "store_global" [8 : i32]
func.func @aligned_rows_move_in_vectors(
    %p: !ptr {tw.divisor = 16}, %q: !ptr {tw.divisor = 16}, %n: i64 {tw.min = 0, tw.max = 8}) {
  %c0 = tw.constant 0
  %c1 = tw.constant 1
  %c64 = tw.constant 64
  %c512 = tw.constant 512
  %zero = tw.constant 0.0 : f16
  %in = tw.view %p sizes[%c512, %c512] strides[%c512, %c1] : !ptr -> !view
  %out = tw.view %q sizes[%c512, %c512] strides[%c512, %c1] : !ptr -> !view
  tw.grid(%n) attributes {threads = 128 : i32} {
  ^bb0(%i: i64):
    %x = tw.load %in[%i, %c0 : i64, i64] axes [0, 1] valid[%c64, %c64] fill %zero : !view -> !tile
    tw.store %out[%c0, %c0 : i64, i64] axes [0, 1] valid[%c64, %c64] = %x : !view, !tile
  }
  return
}

// CHECK-LABEL: func.func @unaligned_rows_do_not
// CHECK:       tw.call "load_global{{.*}}" [1 : i32]
// CHECK:       tw.call "store_global" [1 : i32]
func.func @unaligned_rows_do_not(
    %p: !ptr {tw.divisor = 2}, %q: !ptr {tw.divisor = 2}, %n: i64 {tw.min = 0, tw.max = 8}) {
  %c0 = tw.constant 0
  %c1 = tw.constant 1
  %c64 = tw.constant 64
  %c512 = tw.constant 512
  %zero = tw.constant 0.0 : f16
  %in = tw.view %p sizes[%c512, %c512] strides[%c512, %c1] : !ptr -> !view
  %out = tw.view %q sizes[%c512, %c512] strides[%c512, %c1] : !ptr -> !view
  tw.grid(%n) attributes {threads = 128 : i32} {
  ^bb0(%i: i64):
    %x = tw.load %in[%i, %c0 : i64, i64] axes [0, 1] valid[%c64, %c64] fill %zero : !view -> !tile
    tw.store %out[%c0, %c0 : i64, i64] axes [0, 1] valid[%c64, %c64] = %x : !view, !tile
  }
  return
}

// CHECK-LABEL: func.func @a_warp_reduces_by_shuffles
// CHECK-COUNT-5:tw.call "shuffle_xor"
// CHECK-NOT:   {{shuffle|store_shared|barrier}}
// CHECK:       tw.print
func.func @a_warp_reduces_by_shuffles(%n: i64 {tw.min = 0, tw.max = 8}) {
  %c0 = tw.constant 0
  tw.grid(%n) attributes {threads = 32 : i32} {
  ^bb0(%i: i64):
    %x = tw.iota 0 : tensor<64xi64>
    %total = tw.reduce(%x : tensor<64xi64>) from(%c0 : i64) axis 0 commutative -> tensor<1xi64> {
    ^bb0(%a: i64, %b: i64):
      %c = tw.binary add %a, %b : i64
      tw.yield %c : i64
    }
    %scalar = tw.extract %total : tensor<1xi64>
    tw.print [""](%scalar : i64) valid[]
  }
  return
}

// CHECK-LABEL: func.func @warps_reduce_through_shared_memory
// CHECK-COUNT-5:tw.call "shuffle_xor"
// CHECK:       tw.call "store_shared"
// CHECK:       tw.call "barrier"
// CHECK:       tw.call "load_shared"
// CHECK:       %[[FIRST:.+]] = tw.compare eq
// CHECK-NEXT:  scf.if %[[FIRST]]
// CHECK-NEXT:  tw.print
func.func @warps_reduce_through_shared_memory(%n: i64 {tw.min = 0, tw.max = 8}) {
  %c0 = tw.constant 0
  tw.grid(%n) attributes {threads = 64 : i32} {
  ^bb0(%i: i64):
    %x = tw.iota 0 : tensor<64xi64>
    %total = tw.reduce(%x : tensor<64xi64>) from(%c0 : i64) axis 0 commutative -> tensor<1xi64> {
    ^bb0(%a: i64, %b: i64):
      %c = tw.binary add %a, %b : i64
      tw.yield %c : i64
    }
    %scalar = tw.extract %total : tensor<1xi64>
    tw.print [""](%scalar : i64) valid[]
  }
  return
}

// Writing the first array at once would lose what the second is about to take.
// CHECK-LABEL: func.func @carried_tiles_swap
// CHECK:       %[[A:.+]] = tw.array
// CHECK:       %[[B:.+]] = tw.array
// CHECK:       scf.for
// CHECK-NEXT:  %[[SPARE:.+]] = tw.array
// CHECK:       %[[OLD_B:.+]] = tw.get %[[B]]
// CHECK-NEXT:  tw.set %[[SPARE]][%{{.+}}] = %[[OLD_B]]
// CHECK-NEXT:  %[[OLD_A:.+]] = tw.get %[[A]]
// CHECK-NEXT:  tw.set %[[B]][%{{.+}}] = %[[OLD_A]]
// CHECK-NEXT:  %[[KEPT:.+]] = tw.get %[[SPARE]]
// CHECK-NEXT:  tw.set %[[A]][%{{.+}}] = %[[KEPT]]
func.func @carried_tiles_swap(%n: i64 {tw.min = 0, tw.max = 8}) {
  %c0 = tw.constant 0
  %c1 = tw.constant 1
  tw.grid(%n) attributes {threads = 32 : i32} {
  ^bb0(%i: i64):
    %x = tw.iota 0 : !short
    %y = tw.splat %i : !short
    %last:2 = scf.for %k = %c0 to %n step %c1 iter_args(%a = %x, %b = %y) -> (!short, !short) : i64 {
      scf.yield %b, %a : !short, !short
    }
    tw.print [""](%last#0 : !short) valid[%n]
  }
  return
}

// With three slots, one group of copies may still be on its way when an iteration starts.
// CHECK-LABEL: func.func @a_product_by_warps
// CHECK:       tw.call "copy_async_if" [16 : i32]
// CHECK:       tw.call "copy_commit"
// CHECK:       tw.call "copy_wait" [1 : i32]
// CHECK:       tw.call "barrier"
// CHECK:       tw.call "copy_async_if" [16 : i32]
// CHECK:       tw.call "copy_commit"
// CHECK:       tw.call "load_matrices"
// CHECK:       tw.call "mma"
func.func @a_product_by_warps(
    %p: !ptr {tw.divisor = 16}, %q: !ptr {tw.divisor = 16}, %n: i64 {tw.min = 0, tw.max = 8}) {
  %c0 = tw.constant 0
  %c1 = tw.constant 1
  %c64 = tw.constant 64
  %c512 = tw.constant 512
  %zero = tw.constant 0.0 : f16
  %start = tw.constant 0.0 : f32
  %in = tw.view %p sizes[%c512, %c512] strides[%c512, %c1] : !ptr -> !view
  %out = tw.view %q sizes[%c512, %c512] strides[%c512, %c1] : !ptr -> !view
  tw.grid(%n) attributes {threads = 128 : i32} {
  ^bb0(%i: i64):
    %zeros = tw.splat %start : !acc
    %sum = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zeros) -> (!acc) : i64 {
      %a = tw.load %in[%k, %c0 : i64, i64] axes [0, 1] valid[%c64, %c64] fill %zero : !view -> !tile
      %next = tw.dot %a, %a, %acc : !tile, !tile, !acc
      scf.yield %next : !acc
    } {tw.stages = 3 : i32}
    %c = tw.convert %sum : !acc to !tile
    tw.store %out[%c0, %c0 : i64, i64] axes [0, 1] valid[%c64, %c64] = %c : !view, !tile
  }
  return
}

}

// -----

!ptr = !tw.ptr<f16>
!view = !tw.view<f16, 2>
!tile = tensor<64x64xf16>
!acc = tensor<64x64xf32>
module attributes {tw.target = "sm_90"} {

// CHECK-LABEL: func.func @a_product_by_warpgroups
// CHECK:       tw.call "mbarrier_init"
// CHECK:       tw.call "mbarrier_init_fence"
// CHECK:       tw.call "{{cluster_wait|barrier}}"
// CHECK:       tw.call "wait_for_earlier_grids"
// CHECK:       tw.call "mbarrier_wait"
// CHECK:       tw.call "mbarrier_expect"
// CHECK:       tw.call "tma_load"
// CHECK:       tw.call "mbarrier_wait"
// CHECK:       tw.call "wgmma_fence"
// CHECK:       tw.call "wgmma"
// CHECK:       tw.call "wgmma_commit"
// CHECK:       tw.call "wgmma_wait" [1 : i32]
// CHECK:       tw.call "mbarrier_arrive{{(_at)?}}"
// CHECK:       tw.call "wgmma_wait" [0 : i32]
// CHECK:       tw.call "mbarrier_arrive{{(_at)?}}"
// CHECK:       tw.call "store_matrices"
// CHECK:       tw.call "proxy_fence"
// CHECK:       tw.call "tma_store"
// CHECK:       tw.call "tma_store_commit"
// CHECK:       tw.call "tma_store_wait" [0 : i32]
func.func @a_product_by_warpgroups(
    %p: !ptr {tw.divisor = 16}, %q: !ptr {tw.divisor = 16}, %n: i64 {tw.min = 0, tw.max = 8}) {
  %c0 = tw.constant 0
  %c1 = tw.constant 1
  %c64 = tw.constant 64
  %c512 = tw.constant 512
  %zero = tw.constant 0.0 : f16
  %start = tw.constant 0.0 : f32
  %in = tw.view %p sizes[%c512, %c512] strides[%c512, %c1] : !ptr -> !view
  %out = tw.view %q sizes[%c512, %c512] strides[%c512, %c1] : !ptr -> !view
  tw.grid(%n) {
  ^bb0(%i: i64):
    %zeros = tw.splat %start : !acc
    %sum = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zeros) -> (!acc) : i64 {
      %a = tw.load %in[%k, %c0 : i64, i64] axes [0, 1] valid[%c64, %c64] fill %zero : !view -> !tile
      %next = tw.dot %a, %a, %acc : !tile, !tile, !acc
      scf.yield %next : !acc
    }
    %c = tw.convert %sum : !acc to !tile
    tw.store %out[%c0, %c0 : i64, i64] axes [0, 1] valid[%c64, %c64] = %c : !view, !tile
  }
  return
}

}
