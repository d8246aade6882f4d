//! The factor of the Hessian on the coefficients that are free to move, kept up to date.

use splitsolve_core::Run;
use splitsolve_linalg::design::UpdatableCholesky;

/// What a place in the factor holds.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Member {
    Coefficient(usize),
    /// A coefficient whose column has left the working set.
    Departed,
    Vacant,
}

#[derive(Debug, Default)]
pub struct Face {
    factor: UpdatableCholesky,
    members: Vec<Member>,
    scratch: Vec<f64>,
}

impl Face {
    /// Forgets the factor, as it must once the matrix has changed.
    pub fn clear(&mut self) {
        self.factor.clear();
        self.members.clear();
    }

    /// Gives each coefficient its new place, from those of the columns, which now number `width`.
    pub fn rename(&mut self, places: &[Option<usize>], width: usize) {
        for member in &mut self.members {
            if let Member::Coefficient(old) = *member {
                let (output, column) = (old / places.len(), old % places.len());
                let place = places[column].map(|place| output * width + place);
                *member = place.map_or(Member::Departed, Member::Coefficient);
            }
        }
    }

    /// Makes this the factor of `matrix + diag(shift)` on the entries whose shift is finite.
    /// Says whether that matrix is positive definite.
    pub fn follow(&mut self, matrix: &[f64], shift: &[f64], run: &mut Run<'_>) -> bool {
        let leaves = |member: &Member| match *member {
            Member::Coefficient(i) => shift[i].is_infinite(),
            other => other == Member::Departed,
        };
        let (order, leaving) =
            (self.members.len(), self.members.iter().filter(|m| leaves(m)).count());
        let vacant = self.members.iter().filter(|&&member| member == Member::Vacant).count();
        // A factorisation costs about `order / 8` removals, and vacant places slow every solve.
        if leaving > 8 + order / 8 || leaving + vacant > 8 + order / 4 {
            self.clear();
        }
        let mut wanted: Vec<bool> = shift.iter().map(|shift| shift.is_finite()).collect();
        for (place, member) in self.members.iter_mut().enumerate().rev() {
            if leaves(member) {
                self.factor.remove(place);
                *member = Member::Vacant;
            } else if let Member::Coefficient(i) = *member {
                wanted[i] = false;
            }
        }
        let old = self.members.len();
        self.members.extend((0..shift.len()).filter(|&i| wanted[i]).map(Member::Coefficient));
        if self.members.len() == old {
            return true;
        }
        run.profile.factorizations += u64::from(old == 0);
        let members = &self.members;
        let entry = |row: usize, column: usize| match (members[row], members[column]) {
            (Member::Coefficient(i), Member::Coefficient(j)) => {
                // The matrix is symmetric; this reads it along the factor's own loops.
                let (i, j) = if row < old { (i, j) } else { (j, i) };
                matrix[j * shift.len() + i] + if i == j { shift[i] } else { 0.0 }
            }
            _ => 0.0,
        };
        let definite = self.factor.extend(members.len() - old, entry).is_ok();
        if !definite {
            self.clear();
        }
        definite
    }

    /// Writes the solution for `rhs` on the face, and zeros off it.
    pub fn solve(&mut self, rhs: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        self.scratch.clear();
        self.scratch.extend(self.members.iter().map(|member| match *member {
            Member::Coefficient(i) => rhs[i],
            _ => 0.0,
        }));
        self.factor.solve(&mut self.scratch);
        for (member, &value) in self.members.iter().zip(&self.scratch) {
            if let Member::Coefficient(i) = *member {
                out[i] = value;
            }
        }
    }
}
