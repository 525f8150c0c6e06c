// Package types has WIT's options, results and tuples, as the generated bindings use them.
package types

const (
	OptionNone, OptionSome = 0, 1
	ResultOk, ResultErr    = 0, 1
)

type Unit struct{}

type Tuple2[A, B any] struct {
	F0 A
	F1 B
}

// Option's zero value is none.
type Option[T any] struct{ held *T }

func Some[T any](value T) Option[T] { return Option[T]{&value} }
func None[T any]() Option[T]        { return Option[T]{} }

func (option Option[T]) IsSome() bool { return option.held != nil }
func (option Option[T]) IsNone() bool { return option.held == nil }
func (option Option[T]) Some() T      { return *option.held }

func (option Option[T]) SomeOr(other T) T {
	if option.IsSome() {
		return option.Some()
	}
	return other
}

func (option Option[T]) Tag() uint8 {
	if option.IsSome() {
		return OptionSome
	}
	return OptionNone
}

type Result[T, E any] struct {
	success Option[T]
	failure Option[E]
}

func Ok[T, E any](value T) Result[T, E]  { return Result[T, E]{success: Some(value)} }
func Err[T, E any](value E) Result[T, E] { return Result[T, E]{failure: Some(value)} }

func (result Result[T, E]) IsOk() bool  { return result.failure.IsNone() }
func (result Result[T, E]) IsErr() bool { return result.failure.IsSome() }
func (result Result[T, E]) Ok() T       { return result.success.Some() }
func (result Result[T, E]) Err() E      { return result.failure.Some() }
func (result Result[T, E]) Tag() uint8  { return result.failure.Tag() }
