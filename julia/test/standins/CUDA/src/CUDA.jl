"""
A stand-in, with no more of the real package's interface than Ricci's extension uses. Its driver is ricci's emulator,
which runs a stream's kernels only when that stream is next used.
"""
module CUDA

using Libdl: dlopen, dlsym

export CuArray

function driver(name::Symbol, a, b = 0, c = 0, d = 0)
    status = ccall(dlsym(dlopen(ENV["RICCI_CUDA_DRIVER"]), name), Cint, (UInt, UInt, UInt, UInt), a, b, c, d)
    status == 0 || error("$name has failed with $status")
end

function with_context(work)
    context = UInt[0]
    GC.@preserve context begin
        driver(:cuInit, 0)
        driver(:cuDevicePrimaryCtxRetain, pointer(context))
        driver(:cuCtxPushCurrent_v2, context[1])
        work()
        driver(:cuCtxPopCurrent_v2, pointer(context))
    end
end

struct CuDevice
    ordinal::Int
end
deviceid(device::CuDevice) = device.ordinal
device() = get(task_local_storage(), :device, CuDevice(0))
device!(ordinal::Int) = task_local_storage(:device, CuDevice(ordinal))

struct CUstream_st end
mutable struct CuStream
    handle::Ptr{CUstream_st}
end
const STREAMS = Threads.Atomic{UInt}(16)
stream() = get!(() -> CuStream(Threads.atomic_add!(STREAMS, UInt(16))), task_local_storage(), :stream)::CuStream

"As in the real package, it is no `Ptr`."
struct CuPtr{T}
    address::UInt
end
Base.UInt(pointer::CuPtr) = pointer.address

abstract type AbstractGPUArray{T,N} <: DenseArray{T,N} end

"Its memory is never freed."
mutable struct CuArray{T,N} <: AbstractGPUArray{T,N}
    const address::UInt
    const size::Dims{N}
    owner::CuStream
end

function CuArray{T}(::UndefInitializer, size::Dims{N}) where {T,N}
    address = UInt[0]
    prod(size) > 0 && GC.@preserve address with_context(() -> driver(:cuMemAlloc_v2, pointer(address),
                                                                     prod(size) * sizeof(T)))
    return CuArray{T,N}(address[1], size, stream())
end
CuArray(host::Array{T}) where {T} = copyto!(CuArray{T}(undef, size(host)), host)

device(::CuArray) = CuDevice(0)
Base.size(array::CuArray) = array.size
Base.similar(::CuArray, ::Type{T}, size::Dims) where {T} = CuArray{T}(undef, size)
Base.getindex(::CuArray, ::Int...) = error("scalar indexing of a CuArray")

"Waits for the stream that has last used the array, if that is not the task's."
function Base.pointer(array::CuArray{T}) where {T}
    array.owner === stream() || with_context(() -> driver(:cuStreamSynchronize, array.owner.handle))
    array.owner = stream()
    return CuPtr{T}(array.address)
end

function transfer(to, from)
    GC.@preserve to from with_context() do
        isempty(from) || driver(:cuMemcpyAsync, UInt(pointer(to)), UInt(pointer(from)),
                                length(from) * sizeof(eltype(from)), stream().handle)
    end
    return to
end
Base.copyto!(to::CuArray{T}, from::Array{T}) where {T} = transfer(to, from)
Base.Array(from::CuArray{T}) where {T} = transfer(Array{T}(undef, size(from)), from)

end
