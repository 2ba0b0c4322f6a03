module github.com/otelsearch/otelsearch/bench

go 1.26.0

require github.com/otelsearch/otelsearch v0.0.0

replace github.com/otelsearch/otelsearch => ../
