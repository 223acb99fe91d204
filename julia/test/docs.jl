# A page's `julia` blocks run in order, in one module. A line that ends with `# gives x` must have that value.

@testset "$page" for page in ("README.md", "docs/julia.md")
    scope = Module()
    blocks = collect(eachmatch(r"^```julia\n(.*?)^```$"ms, read(joinpath(ROOT, page), String)))
    @test !isempty(blocks) || page == "README.md"
    for block in blocks
        code, position = block[1], 1
        while position <= ncodeunits(code)
            expression, next = Meta.parse(code, position)
            value = Core.eval(scope, expression)
            expected = match(r"# gives (.*)\n$", code[position:prevind(code, next)])
            expected === nothing || @test value == Core.eval(scope, Meta.parse(expected[1]))
            position = next
        end
    end
end

@testset "the example" begin
    output = mktemp() do path, file
        redirect_stdout(() -> Base.include(Module(), joinpath(ROOT, "examples", "five_jobs.jl")), file)
        flush(file)
        read(path, String)
    end
    @test occursin("[2, 10, 40, 160, 640, 1600]", output)
end
