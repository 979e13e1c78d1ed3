package workflow

import (
	"cmp"
	"strings"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/volumes/dispatch"
)

// MoverSettings returns a request's settings for movers, with the environment's image and pull secrets where it names none.
func (e Env) MoverSettings(m v1alpha1.Movers) dispatch.Settings {
	m.MoverImage = cmp.Or(strings.TrimSpace(m.MoverImage), e.MoverImage)
	if len(m.MoverImagePullSecrets) == 0 {
		m.MoverImagePullSecrets = e.MoverPullSecrets
	}
	return dispatch.Settings(m)
}

// CheckMovers refuses settings that no pod could have.
func CheckMovers(m v1alpha1.Movers) error { return dispatch.Settings(m).Validate() }
