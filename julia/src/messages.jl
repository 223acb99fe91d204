# ricci's messages, in the user's names and in Julia's words.

function in_statement(message::String, statement::Statement)
    headline, rest... = split(message, '\n')
    place = "$(basename(string(statement.line.file))):$(statement.line.line)"
    return join([headline, "  $(statement.written)    # $place", rest...], '\n')
end

"Reverses the subscripts of each array, which the text has in ricci's order."
function reverse_subscripts(text::AbstractString)
    open = [[""]]  # for each bracket, its items so far
    for piece in eachmatch(r"(?:\b_\d+|\b_\d+: \w+)\[|[\[\]()]|, |\w+|."s, text)
        word = piece.match
        if endswith(word, ('[', '('))
            open[end][end] *= word
            push!(open, [""])
        elseif word in ("]", ")") && length(open) > 1
            items = pop!(open)
            is_array = occursin(r"\b_\d+(: \w+)?\[$", open[end][end])
            open[end][end] *= join(is_array ? reverse(items) : items, ", ") * word
        elseif word == ", " && length(open) > 1
            push!(open[end], "")
        else
            open[end][end] *= word
        end
    end
    return join(join(items, ", ") for items in open)
end

function in_own_words(source::Source, text::AbstractString)
    function dimension(words)
        axis, name = (parse(Int, number.match) for number in eachmatch(r"\d+", words))
        return haskey(source.ranks, name) ? "dimension $(source.ranks[name] - axis) of _$name" : words
    end
    text = reverse_subscripts(replace(text, r"axis \d+ of _\d+" => dimension))
    return replace(text, r"\b_\d+\b" => name -> get(source.labels, parse(Int, name[2:end]), name))
end

"A line of a message that shows ricci's own syntax."
const FOREIGN_HINT =
    r"range\(|\?\?|in order|zeros\(|\.shape|\.\.\.|the (statement with|filter)|literal|an argument|first:"

const HINTS = (
    r"could mean the old value or the new|no order of the loops" =>
        "for the loop as written, write a for loop; for the old values, write to another array",
    r"nothing gives|no range" => "state the range: with a for loop, or in a reduction's brackets, as in sum[k in 1:n]",
    r"written whole" => "if only a loop or a branch needs it, mark it local; otherwise make it before that",
    r"is never written|before it is written|not been written" =>
        "give it a value first, or read with a default: get(x, t - 1, 0)",
    r"can use only host scalars" => "if the size needs no array's elements, have Julia compute it: \$(n ÷ k)",
    r"more than once" => "to add the values up, write +=; to keep the last, write a for loop",
)

function error_of(source::Source, report::Report)
    haskey(report.fields, "headline") || return Error(in_own_words(source, report.text))
    headline = report.fields["headline"]
    lines = haskey(report.fields, "code") ? [] : split(report.fields["detail"], '\n'; keepempty = false)
    lines = Any[line for line in lines if !occursin(FOREIGN_HINT, line)]
    hint = findfirst(entry -> occursin(entry.first, headline), HINTS)
    hint === nothing || push!(lines, HINTS[hint].second)
    message = in_own_words(source, join([headline, lines...], "\n  "))
    statement = get(source.statements, parse(Int, get(report.fields, "line", "0")), nothing)
    return Error(statement === nothing ? message : in_statement(message, statement))
end

"Stands for the number that an exception is about, which the kernel has not kept."
struct Position
    text::String
end
Base.show(io::IO, position::Position) = print(io, "the value", isempty(position.text) ? "" : " at ", position.text)

function exception(failure::Failure, position::String)
    T, detail = failure.type, failure.detail
    detail isa Exception && return detail
    T === InexactError && return InexactError(:convert, detail isa Type ? detail : Number, Position(position))
    T === DomainError && return DomainError(Position(position), something(detail, ""))
    message = something(detail, "a function has thrown" * (isempty(position) ? "" : " at " * position))
    T in (ErrorException, ArgumentError, AssertionError, OverflowError, DimensionMismatch) && return T(message)
    hasmethod(T, Tuple{}) && return T()
    return Error("a function has thrown a $T" * (isempty(position) ? "" : " at " * position))
end

"What Julia throws for the same mistake, or `nothing`."
function counterpart(source::Source, program::Program, report::Report, error::Error, @nospecialize(arguments))
    fields = report.fields
    if haskey(fields, "code")
        return exception(source.failures[parse(Int, fields["code"])], in_own_words(source, fields["position"]))
    elseif haskey(fields, "array")
        name = get(program.names, something(tryparse(Int, fields["array"][2:end]), 0), nothing)
        name !== nothing && name.kind === :given || return nothing
        rank = source.ranks[name.id]
        subscript = @something tryparse(Int, fields["subscript"]) parse(UInt, fields["subscript"])
        d = rank - parse(Int, fields["axis"])
        return BoundsError(arguments[name.argument], ntuple(k -> k == d ? subscript : (:), rank))
    end
    headline = get(fields, "headline", "")
    occursin("two different extents", headline) && return DimensionMismatch(error.message)
    return occursin(r"is over nothing|cannot have this step|step of this range", headline) ?
        ArgumentError(error.message) : nothing
end

@noinline function raise(source::Source, program::Program, report::Report, @nospecialize(arguments))
    error = error_of(source, report)
    own = counterpart(source, program, report, error, arguments)
    own === nothing && throw(error)
    own isa Union{DimensionMismatch,ArgumentError} && !haskey(report.fields, "code") && throw(own)
    try
        throw(error)
    catch
        throw(own)  # which shows the other as its cause
    end
end
