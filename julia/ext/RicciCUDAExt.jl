"""
Lets programs take `CuArray`s, and queues their work on the task's stream.
"""
module RicciCUDAExt

using CUDA: CUDA, CuArray
using Ricci: Ricci

Ricci.is_block(::CuArray) = true

# `pointer` also hands the memory over to the task's stream, after any work on it that another stream has.
Ricci.place(block::CuArray) = (UInt(pointer(block)), Int32(CUDA.deviceid(CUDA.device(block))))

function Ricci.stream(block::CuArray)
    CUDA.device(block) == CUDA.device() ||
        Ricci.refuse("an array is on $(CUDA.device(block)), but this task on $(CUDA.device())",
                     "\n  call CUDA.device! first")
    return Ptr{Cvoid}(CUDA.stream().handle)
end

Ricci.allocate(like::CuArray, ::Type{T}, size::Dims) where {T} = similar(like, T, size)
Ricci.only_element(block::CuArray) = Array(block)[]

end
