//! Statistical models: a loss, a penalty and perhaps an operator.
//!
//! A [`LinearModel`] describes the objective, and [`lasso`] is its plainest case. Every loss
//! meets every separable penalty in one solver (`regression`), which runs ADMM on a working
//! set of columns and certifies the duality gap on all of them. A penalty that ties coefficients
//! together goes to the general form instead (`coupled`), and a support vector machine with few
//! samples starts from its dual.
//!
//! [`graphical_lasso`] and [`robust_pca`]
//! estimate matrices.
//!
//! ```
//! use splitsolve::models::{Data, LinearModel, Loss};
//! use splitsolve::{Matrix, Settings};
//!
//! let x = Matrix::from([[0.0, 1.0], [1.0, -1.0], [2.0, -1.0], [3.0, 1.0]]);
//! let data = Data::new(&x, &[1.0, 3.0, 5.0, 7.0]);
//! let fit = LinearModel::new(Loss::Squared, 0.125).fit(&data, &Settings::default())?;
//! assert!((fit.predictor.coefficients[0] - 1.9).abs() < 1e-9);
//! assert_eq!(fit.predictor.coefficients[1], 0.0);
//! # Ok::<(), splitsolve::Error>(())
//! ```

mod coupled;
mod cross_validation;
mod graphical;
mod held_out;
mod lasso;
mod path;
mod robust_pca;
mod search;
pub mod sharded;
mod textbook;

use splitsolve_core::Settings;
use splitsolve_linalg::parallel;

pub use cross_validation::{CrossValidation, Fold, Folds};
pub use graphical::graphical_lasso;
pub use lasso::lasso;
pub use path::{Alphas, Path};
pub use robust_pca::robust_pca;

pub use crate::regression::{
    CustomLoss, Data, Fit, LinearModel, Loss, Predictor, SampleLoss, Sparsity,
};
use crate::{Error, Result};

impl LinearModel {
    /// Fits the model. `tol` bounds the duality gap over the objective.
    pub fn fit(&self, data: &Data<'_>, settings: &Settings) -> Result<Fit> {
        let classes = self.check(data, settings)?;
        if settings.textbook {
            return Err(Error::invalid(
                "textbook mode is for lasso, admm and solve_qp, not models",
            ));
        }
        parallel::with_threads(settings.threads, || match self.is_separable(data.x.cols()) {
            true => self.fit_table(data, &classes, settings),
            false => self.fit_coupled(data, classes, settings),
        })
    }
}
