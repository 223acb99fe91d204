# Where an array's elements are. The CUDA extension adds methods to the first five functions.

"Whether the array is one dense block of memory that ricci can reach. Other makers' GPU arrays are dense too."
is_block(array) = array isa DenseArray && nameof(supertype(typeof(array))) !== :AbstractGPUArray
is_block(::Array) = true
"The address of a block, and the number of its GPU or -1."
place(block) = (UInt(pointer(block)), Int32(-1))
"Where work on this block is queued."
stream(block) = C_NULL
"A new block, on the device of `like`."
allocate(like, ::Type{T}, size::Dims) where {T} = Array{T}(undef, size)
"The element of a block with no dimensions."
only_element(block) = block[]

const Wrapper = Union{SubArray,Base.ReshapedArray,Base.ReinterpretArray,PermutedDimsArray,Transpose,Adjoint}

"What holds the elements."
root(array) = array
root(array::Wrapper) = root(parent(array))

"The bytes from the start of the root to the first element, and between elements along each dimension."
struct Layout{N}
    offset::Int
    strides::NTuple{N,Int}
end

"A `Layout`, or `nothing` if the array has no strides."
layout(array::AbstractArray{T}) where {T} =
    is_block(array) ? Layout(0, Base.size_to_strides(sizeof(T), size(array)...)) : nothing

@inline function layout(array::Wrapper)
    inner = layout(parent(array))
    return inner === nothing ? nothing : wrapped(array, inner)
end

wrapped(array, inner) = nothing

wrapped(::PermutedDimsArray{<:Any,N,order}, inner) where {N,order} =
    Layout(inner.offset, ntuple(d -> inner.strides[order[d]], Val(N)))

wrapped(array::Union{Transpose{<:Number},Adjoint{<:Real}}, inner) =
    Layout(inner.offset, (get(inner.strides, 2, 0), inner.strides[1]))

const EvenIndex = Union{Base.BitInteger,AbstractRange{<:Base.BitInteger}}

@inline function wrapped(array::SubArray{<:Any,<:Any,<:Any,<:Tuple{Vararg{EvenIndex}}}, inner)
    indices = parentindices(array)
    strides = ntuple(d -> get(inner.strides, d, 0), Val(length(indices)))
    offset = sum(map((index, stride) -> (first(index) % Int - 1) * stride, indices, strides); init = 0)
    return Layout(inner.offset + offset, kept_strides(indices, strides))
end

kept_strides(::Tuple{}, ::Tuple{}) = ()
@inline function kept_strides(indices::Tuple, strides::Tuple)
    rest = kept_strides(Base.tail(indices), Base.tail(strides))
    return indices[1] isa Integer ? rest : (step(indices[1]) % Int * strides[1], rest...)
end

@inline function wrapped(array::Base.ReshapedArray{<:Any,N}, inner) where {N}
    isempty(array) && return Layout(inner.offset, ntuple(_ -> 0, Val(N)))
    strides = map(Base.size_to_strides(1, size(array)...), size(array)) do before, extent
        merged_stride(size(parent(array)), inner.strides, before, extent)
    end
    return any(==(typemin(Int)), strides) ? nothing : Layout(inner.offset, strides)
end

"The stride of `extent` elements, each `before` on from the last in linear order, or `typemin(Int)` if they are uneven."
function merged_stride(extents::Dims, strides::Dims, before::Int, extent::Int)
    extent == 1 && return 0
    # A run is a series of dimensions that lie end to end.
    run_start, run_end, run_stride = 1, 1, 0
    for (size, stride) in zip(extents, strides)
        size == 1 && continue
        if run_end == 1 || stride != run_stride * (run_end ÷ run_start)
            run_end > before && break
            run_start, run_stride = run_end, stride
        end
        run_end *= size
    end
    fits = before % run_start == 0 && run_end % (before * extent) == 0
    return fits ? run_stride * (before ÷ run_start) : typemin(Int)
end

@inline function wrapped(array::Base.ReinterpretArray{T,N,S}, inner) where {T,N,S}
    strides = inner.strides
    sizeof(T) == sizeof(S) && return Layout(inner.offset, strides)
    N > length(strides) && return Layout(inner.offset, (sizeof(T), strides...))
    strides[1] == sizeof(S) || return nothing
    return Layout(inner.offset, N < length(strides) ? Base.tail(strides) : (sizeof(T), Base.tail(strides)...))
end

"An array as ricci takes it."
struct Operand{N}
    owner::Any  # a block
    address::UInt
    ordinal::Int32
    type::Int32
    size::NTuple{N,Int}
    strides::NTuple{N,Int}  # in elements
    is_written::Bool
    is_copy::Bool
end

"Copies the array only if it has no strides."
@inline function operand(array::AbstractArray{T,N}, is_written::Bool) where {T,N}
    Base.has_offset_axes(array) && refuse_offsets(axes(array))
    found = layout(array)
    if found !== nothing && all(stride -> stride % sizeof(T) == 0, found.strides)
        address, ordinal = place(root(array))
        strides = map(stride -> stride ÷ sizeof(T), found.strides)
        if (address + found.offset) % Base.datatype_alignment(T) == 0
            return Operand{N}(root(array), address + found.offset, ordinal, type_code(T), size(array), strides,
                              is_written, false)
        end
    end
    return copied(array, is_written)
end

@noinline function copied(array::AbstractArray{T,N}, is_written::Bool) where {T,N}
    is_written && has_repeats(array) && refuse("a target is a view that has some elements twice")
    block = copyto!(allocate(root(array), T, size(array)), array)
    return Operand{N}(block, place(block)..., type_code(T), size(array), Base.size_to_strides(1, size(array)...),
                      is_written, true)
end

has_repeats(array) = array isa Wrapper && has_repeats(parent(array))
has_repeats(array::SubArray) =
    !all(index -> !(index isa Array) || allunique(index), parentindices(array)) || has_repeats(parent(array))

operand(items::Tuple, is_written::Bool) = copied(collect(promote(items...)), is_written)
operand(cell::Ref, is_written::Bool) = copied(fill(cell[]), is_written)

copy_back(array::AbstractArray, block) = copyto!(array, block)
copy_back(cell::Ref, block) = cell[] = block[]

@noinline refuse_offsets(axes) =
    refuse("an array has the axes ", map(UnitRange, axes), ", but indices count from 1\n  pass its parent")
