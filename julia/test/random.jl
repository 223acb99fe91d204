# Random blocks against the same code as plain Julia. RICCI_TEST_SEEDS=first:end chooses others.

function random_value(rng, names, indices, depth)
    if depth == 0 || rand(rng) < 0.2
        reads = [[:(x[$i]), :(y[$i]), :(y[a[$i]]), :(get(x, $i - 2, 1)), :(x[end+1-$i]), i] for i in indices]
        return rand(rng, Any[names..., names..., rand(rng, -3:3), :(x[2]), Iterators.flatten(reads)...])
    end
    a, b, c = (random_value(rng, names, indices, depth - 1) for _ in 1:3)
    return rand(rng, [:($a + $b), :($a - $b), :($a * $b), :($a ÷ 3), :($a % (abs($b % 5) + 1)), :(max($a, $b)),
                      :($a ⊻ $b),
                      :($a < $b ? $c : $a), :(mod1($a, 4)), :($a >> 1), :($a + ($b > 0 && $c != 1))])
end

function random_block(rng, names, indices, depth)
    names, lines = copy(names), Any[]
    value() = random_value(rng, names, indices, 2)
    for _ in 1:rand(rng, 2:3)
        kind, i = rand(rng, 1:(depth > 0 ? 8 : 5)), isempty(indices) ? 3 : rand(rng, indices)
        if kind == 1
            name = Symbol(:v, length(indices), rand(rng, 1:2))
            push!(lines, :($name = $(value())))
            push!(names, name)
        elseif kind <= 4
            target = rand(rng, [rand(rng, names), :(y[$i]), :(y[a[$i]])])
            push!(lines, Expr(rand(rng, [:(=), :+=, :-=, :|=]), target, value()))
        elseif kind == 5
            isempty(indices) || push!(lines, :($(value()) == 0 && $(rand(rng, [:(break), :(continue)]))))
        elseif kind == 6
            yes, no = (random_block(rng, names, indices, depth - 1) for _ in 1:2)
            push!(lines, Expr(:if, :($(value()) > 0), yes, no))
        else
            index = Symbol(:i, length(indices))
            range = rand(rng, [:(eachindex(x)), :(2:n), :(n:-2:1), :(1:$i), :(reverse($i:n-1))])
            push!(lines, Expr(:for, :($index = $range), random_block(rng, names, [indices; index], depth - 1)))
        end
    end
    return Expr(:block, lines...)
end

@testset "seed $seed" for seed in range(parse.(Int, split(get(ENV, "RICCI_TEST_SEEDS", "1:8"), ':'))...)
    rng = Xoshiro(seed)
    loop = Expr(:for, :(i0 = 1:n), random_block(rng, [:s, :t], [:i0], 2))
    block = Expr(:block, :(t = 1), loop, random_block(rng, [:s, :t], Symbol[], 1).args...)
    arguments = (rand(rng, -5:5, 9), rand(rng, -5:5, 9), rand(rng, 1:9, 9), 9, 2)
    plain, own = (invokelatest(eval(:((x, y, a, n, s) -> ($body; (y, s, t)))), map(copy, arguments)...)
                  for body in (block, :(@ricci $block)))
    @test (own, block) == (plain, block)
end
