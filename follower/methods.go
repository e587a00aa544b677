package follower

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
)

// checkMethods refuses a method that has the name of an optional one, but the wrong
// signature or receiver, so that it would never be called.
func checkMethods[B any](b backend.Backend[B]) error {
	t := reflect.TypeOf(b)
	if t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	has := func(_ reflect.Method, ok bool) bool { return ok }
	for _, m := range []struct {
		declared bool
		meant    reflect.Type
	}{
		{has(t.MethodByName("Genesis")), reflect.TypeFor[backend.Seeder]()},
		{has(t.MethodByName("Restore")), reflect.TypeFor[backend.Restorer[B]]()},
		{has(t.MethodByName("Follow")) || has(t.MethodByName("ApplyInverse")), reflect.TypeFor[backend.Inverter[B]]()},
		{has(t.MethodByName("Init")), reflect.TypeFor[backend.Initializer]()},
	} {
		if m.declared && !reflect.TypeOf(b).Implements(m.meant) {
			name, _, _ := strings.Cut(m.meant.String(), "[")
			return fmt.Errorf("%T has a method of %s but does not implement it: check the signatures and the receivers", b, name)
		}
	}
	return checkWrapped(b)
}

// checkWrapped refuses a struct that embeds a Backend with a Genesis or an Init, and
// has none itself. Embedding the interface hides those methods, so they would never run.
func checkWrapped[B any](b backend.Backend[B]) error {
	v := reflect.Indirect(reflect.ValueOf(b))
	if v.Kind() != reflect.Struct {
		return nil
	}
	_, seeds := b.(backend.Seeder)
	_, inits := b.(backend.Initializer)
	for f, field := range v.Fields() {
		if !f.Anonymous || f.Type != reflect.TypeFor[backend.Backend[B]]() || !f.IsExported() || field.IsNil() {
			continue
		}
		inner, _ := reflect.TypeAssert[backend.Backend[B]](field)
		for _, part := range backend.Parts(inner) {
			_, partSeeds := part.(backend.Seeder)
			_, partInits := part.(backend.Initializer)
			if partSeeds && !seeds || partInits && !inits {
				return fmt.Errorf("%T embeds a Backend, which hides the Genesis or Init of %T: compose the two, or pass the call on", b, part)
			}
		}
	}
	return nil
}
