# The page's `julia` blocks run in order, in one module. A line that ends with `# gives x` must have that value.

@testset "docs/julia.md" begin
    scope = Module()
    blocks = collect(eachmatch(r"^```julia\n(.*?)^```$"ms, read(joinpath(ROOT, "docs", "julia.md"), String)))
    @test !isempty(blocks)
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
