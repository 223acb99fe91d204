"""
    Ricci.Error

A program that ricci refuses, or a compiler or device that has failed. Where Julia has an exception of its own, such as
`BoundsError`, that is thrown instead, with this as its cause.
"""
struct Error <: Exception
    message::String
end

Base.showerror(io::IO, error::Error) = print(io, "Ricci.Error: ", error.message)

@noinline refuse(@nospecialize parts...) = throw(Error(string(parts...)))
