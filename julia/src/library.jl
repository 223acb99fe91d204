# The C interface: see include/ricci/ricci.h.

"The element types, in the order of their numbers. Julia has no bfloat16."
const ELEMENTS = Any[Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, Union{}, Float32, Float64,
                     ComplexF32, ComplexF64]
const Element = Union{ELEMENTS...}
for (code, T) in enumerate(ELEMENTS)
    T === Union{} || @eval type_code(::Type{$T}) = $(Int32(code))
end

const INDEX_ERROR = 3
const READ_ONLY, SCALAR = UInt64(1), UInt64(2)
const GRADIENT = 1
const MAX_RANK = 16

struct CView
    data::Ptr{Cvoid}
    type::Int32
    rank::Int32
    extents::Ptr{Int64}
    strides::Ptr{Int64}
    device::Int32
    ordinal::Int32
    flags::UInt64
end

struct CArgument
    name::Ptr{UInt8}
    view::CView
end

struct CStep
    operation::Ptr{UInt8}
    operand_count::Int32
    operands::NTuple{3,Int32}
    code::Int32
    number_type::Int32
    number::Ptr{Cvoid}
end

struct CFunction
    name::Ptr{UInt8}
    steps::Ptr{CStep}
    step_count::Int32
    parameter_count::Int32
    result::Int32
end

struct CName
    name::Ptr{UInt8}
    flags::UInt64
end

struct CResult
    type::Int32
    rank::Int32
    extents::NTuple{MAX_RANK,Int64}
    argument::Int64
end

const ENTRY_NAMES = (:error_kind, :error_text, :error_field, :error_free, :kernel_create_with_functions, :kernel_free,
                     :kernel_transform, :kernel_names, :kernel_results, :kernel_run, :kernel_explain, :text_free,
                     :array_view, :array_free)
const ENTRIES = fill(C_NULL, length(ENTRY_NAMES))
const LOADING = ReentrantLock()

"Where `make install-julia` leaves the library."
const INSTALLED = normpath(@__DIR__, "..", "lib", "libricci_c.so")

"Opens the library on first need, so that a package that uses the macro precompiles without it."
function load_library()
    @lock LOADING begin
        ENTRIES[end] == C_NULL || return
        path = get(ENV, "RICCI_LIBRARY", isfile(INSTALLED) ? INSTALLED : "libricci_c.so")
        entries = try
            library = dlopen(path)
            [dlsym(library, Symbol(:ricci_, name)) for name in ENTRY_NAMES]
        catch error
            refuse("ricci's library is missing or too old: ", sprint(showerror, error),
                   "\n  run `make install-julia` in ricci's folder, or give the path of libricci_c.so in RICCI_LIBRARY")
        end
        copyto!(ENTRIES, entries)
    end
    return
end

"""
`@ccall` for a function of the library, without its prefix. After `long`, other threads may collect garbage meanwhile,
where Julia allows that.
"""
macro c(words...)
    call, result = words[end].args
    entry = :(@inbounds ENTRIES[$(findfirst(==(call.args[1]), ENTRY_NAMES))])
    options = words[1] === :long && VERSION >= v"1.12" ? (:(gc_safe = true),) : ()
    signature = Expr(:(::), Expr(:call, Expr(:$, :entry), call.args[2:end]...), result)
    return esc(Expr(:let, :(entry = $entry), Expr(:macrocall, Symbol("@ccall"), __source__, options..., signature)))
end

"An error of the library's, in the words of its text."
struct Report
    kind::Int
    text::String
    fields::Dict{String,String}
end

"Frees the error."
function take_report(error::Ptr{Cvoid})
    fields = Dict{String,String}()
    for name in ("headline", "detail", "line", "position", "array", "axis", "subscript", "code")
        value = @c error_field(error::Ptr{Cvoid}, name::Cstring)::Cstring
        value == C_NULL || (fields[name] = unsafe_string(value))
    end
    report = Report(@c(error_kind(error::Ptr{Cvoid})::Int32), unsafe_string(@c error_text(error::Ptr{Cvoid})::Cstring),
                    fields)
    @c error_free(error::Ptr{Cvoid})::Cvoid
    return report
end

"A `ricci_kernel`. Its pointer is null in a copy that precompilation has saved."
mutable struct Handle
    pointer::Ptr{Cvoid}

    Handle(pointer) = finalizer(handle -> @c(kernel_free(handle.pointer::Ptr{Cvoid})::Cvoid), new(pointer))
end
Base.unsafe_convert(::Type{Ptr{Cvoid}}, handle::Handle) = handle.pointer

"One operation of a traced function, or a number. Operands count from 0."
struct Step
    operation::String
    operands::Vector{Int32}
    number::Any  # or the code of a requirement
end

struct Traced
    name::String
    parameter_count::Int
    steps::Vector{Step}
    result::Int
end

Base.:(==)(a::Step, b::Step) = a.operation == b.operation && a.operands == b.operands && a.number === b.number
Base.:(==)(a::Traced, b::Traced) =
    a.name == b.name && a.parameter_count == b.parameter_count && a.steps == b.steps && a.result == b.result

function c_step(step::Step, kept::Vector{Any})
    operands = ntuple(k -> get(step.operands, k, Int32(0)), 3)
    isempty(step.operation) ||
        return CStep(pointer(step.operation), length(step.operands), operands, something(step.number, 0), 0, C_NULL)
    number = push!(kept, Ref(step.number))[end]
    return CStep(C_NULL, 0, operands, 0, type_code(typeof(step.number)), pointer_from_objref(number))
end

"A `Handle`, or a `Report`."
function create_kernel(text::String, options::Vector{String}, functions::Vector{Traced})
    load_library()
    kept = Any[]
    made = Ref(C_NULL)
    error = GC.@preserve options functions kept begin
        described = map(functions) do traced
            steps = push!(kept, CStep[c_step(step, kept) for step in traced.steps])[end]
            CFunction(pointer(traced.name), pointer(steps), length(steps), traced.parameter_count, traced.result)
        end
        @c kernel_create_with_functions(text::Cstring, map(pointer, options)::Ptr{Ptr{UInt8}},
                                        (length(options) ÷ 2)::Csize_t, described::Ptr{CFunction},
                                        length(described)::Csize_t, made::Ptr{Ptr{Cvoid}})::Ptr{Cvoid}
    end
    return error == C_NULL ? Handle(made[]) : take_report(error)
end

function gradient_kernel(kernel::Handle, names::Vector{String})
    made = Ref(C_NULL)
    error = @c kernel_transform(kernel::Ptr{Cvoid}, GRADIENT::Int32, names::Ptr{Cstring}, length(names)::Csize_t,
                                made::Ptr{Ptr{Cvoid}})::Ptr{Cvoid}
    return error == C_NULL ? Handle(made[]) : refuse(take_report(error).text)
end

function names_in(kernel::Handle)
    names = Set{String}()
    GC.@preserve kernel begin
        list = @c kernel_names(kernel::Ptr{Cvoid})::Ptr{CName}
        while (name = unsafe_load(list, length(names) + 1).name) != C_NULL
            push!(names, unsafe_string(name))
        end
    end
    return names
end
