use crate::{Folder, assert_has, assert_near};

/// `y = 10 + 3a + b / 20`, with `a` and `b` centred and orthogonal, of deviations 1 and 10. So the
/// Lasso is a soft threshold of each coefficient.
pub const SQUARE: &str = "y,a,b\n13.5,1,10\n12.5,1,-10\n7.5,-1,10\n6.5,-1,-10\n";

/// Three classes in a row along `x`, and a label that says nothing.
fn flowers() -> String {
    let row = |k: usize| {
        format!("{},{},{}\n", ["=iris", "lily", "rose"][k / 10], k + k / 10 * 5, ["n", "s"][k % 2])
    };
    "kind,x,side\n".to_owned() + &(0..30).map(row).collect::<String>()
}

#[test]
fn lasso_and_elastic_net_match_their_closed_forms() {
    let folder = Folder::with(&[("square.csv", SQUARE)]);
    let cases = [
        ("lasso", 2.0, 0.04, 2.5 + 0.045),
        ("lasso --standardize", 2.0, 0.0, 2.5 + 0.125),
        ("elastic-net --standardize", 2.5 / 1.5, 0.0, 4.625 - 2.5 * 2.5 / 3.0),
    ];
    for (model, a, b, objective) in cases {
        let fit = folder.json(&format!("fit {model} square.csv --alpha 1 --tol 1e-10"), 0);
        assert_near(&fit["coefficients"]["a"], a);
        assert_near(&fit["coefficients"]["b"], b);
        assert_near(&fit["intercept"], 10.0);
        assert_near(&fit["objective"], objective);
    }
    let summary = folder.run("fit lasso square.csv --alpha 1 --standardize", 0).out;
    assert!(summary.contains("\n  a  ") && !summary.contains("\n  b  "), "{summary}");
}

#[test]
fn predict_matches_columns_by_name() {
    let new = "note;B;a\nfirst;100;0,5\n";
    let folder = Folder::with(&[("square.csv", SQUARE), ("new.csv", new), ("short.csv", "a\n1\n")]);
    folder.run("fit lasso square.csv --alpha 1 --tol 1e-10 --output model.json", 0);
    assert_near(&folder.json("predict model.json new.csv", 0)["predictions"][0], 15.0);
    assert_has(&folder.run("predict model.json short.csv", 1).err, &["needs column \"b\""]);
    folder.run("report model.json", 0);
    assert_has(&folder.read("model.html"), &["lasso of y"]);
    folder.write("damaged.json", &folder.read("model.json").replacen("\"b\":", "\"c\":", 1));
    assert_has(&folder.run("predict damaged.json new.csv", 1).err, &["damaged"]);
}

#[test]
fn robust_models_ignore_an_outlier() {
    let rows: String =
        (0..40).map(|x| format!("{},{x}\n", if x == 20 { 900 } else { 2 * x })).collect();
    let folder = Folder::with(&[("line.csv", &format!("y,x\n{rows}"))]);
    for model in ["quantile", "huber --delta 0.001"] {
        assert_near(
            &folder.json(&format!("fit {model} line.csv --alpha 0"), 0)["coefficients"]["x"],
            2.0,
        );
    }
}

#[test]
fn classifiers_predict_the_files_labels_and_formulas_stay_text() {
    let new = "x,side\n2,n\n20,s\n38,n\n";
    let folder =
        Folder::with(&[("all.csv", &flowers()), ("new.csv", new), ("odd.csv", "x,side\n2,w\n")]);
    folder.run("fit logistic all.csv --categorical side --alpha 0.01 --output model.json", 0);
    assert_eq!(folder.run("predict model.json new.csv", 0).out, "prediction\n'=iris\nlily\nrose\n");
    let shares = &folder.json("predict model.json new.csv --probabilities", 0)["probabilities"];
    assert!(shares[2][2].as_f64().unwrap() > 0.9);
    assert_has(&folder.run("predict model.json odd.csv", 1).err, &["\"w\"", "--allow-new-values"]);
    assert_has(&folder.run("predict model.json odd.csv --allow-new-values", 0).out, &["iris"]);

    folder.write("named.csv", &SQUARE.replace("y,a,b", "y,=1+1,-inf"));
    folder.run("fit lasso named.csv --alpha 1 --output terms.csv", 0);
    assert_has(&folder.read("terms.csv"), &["\n'=1+1,", "\n'-inf,"]);
}

#[test]
fn svm_separates_sparse_data() {
    let folder = Folder::with(&[
        ("train", "+1 1:2\n+1 1:3 2:1\n-1 2:2\n-1 2:3\n"),
        ("new", "0 1:5 9:1\n0 2:5\n"),
    ]);
    folder.run("fit svm train --alpha 0.01 --output model.json", 0);
    assert_eq!(folder.run("predict model.json new", 0).out, "prediction\n1\n-1\n");
}

#[test]
fn cross_validation_is_the_default_and_picks_the_least_loss() {
    let rows: String =
        (0..40).map(|k| format!("{},{k},{}\n", 3 * k + k * 7 % 5, k * 11 % 13)).collect();
    let fit =
        Folder::with(&[("line.csv", &format!("y,x,noise\n{rows}"))]).json("fit lasso line.csv", 0);
    let losses = fit["cross_validation"]["mean_losses"].as_array().unwrap().iter();
    let best =
        losses.map(|loss| loss.as_f64().unwrap()).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
    assert_eq!(fit["alpha"], fit["cross_validation"]["alphas"][best.unwrap().0]);
    assert!((fit["coefficients"]["x"].as_f64().unwrap() - 3.0).abs() < 0.05);
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::with(&[("square.csv", SQUARE), ("all.csv", &flowers())]);
    assert_has(&folder.run("fit logistic square.csv", 1).err, &["not a class"]);
    folder.write("typed.csv", "sold,x\nyes,1\nno,2\nYes,3\nno,4\nno,5\n");
    assert_has(&folder.run("fit logistic typed.csv", 1).err, &["\"Yes\" and \"yes\""]);
    assert_has(&folder.run("fit lasso data.csv.bz2", 1).err, &["only gzip"]);
    assert_has(&folder.run("fit svm all.csv", 1).err, &["line 2", "--categorical side"]);
    assert_has(&folder.run("fit lasso square.csv --alpha -1", 2).err, &["zero or more"]);
    assert_has(&folder.run("fit lasso square.csv --alpha 1 --cv 2", 2).err, &["--cv"]);
    assert_has(&folder.run("fit lasso square.csv --textbook", 2).err, &["solve"]);
    assert_has(&folder.run("fit lasso square.csv --quantile 0.9", 2).err, &["--quantile"]);
}

#[test]
fn predict_advises_no_flag_of_fit() {
    let folder = Folder::with(&[("square.csv", SQUARE)]);
    folder.run("fit lasso square.csv --alpha 1 --output model.json", 0);
    for text in ["a,b\n1,\n", "a,b\n1,two\n", "a,b\n1,inf\n", "a,b\n1,1 000\n", "a,b,b\n1,2,3\n"] {
        folder.write("new.csv", text);
        let message = folder.run("predict model.json new.csv", 1).err;
        assert!(message.contains("\"b\"") && !message.contains("--"), "{message}");
    }
}

#[test]
fn large_integer_labels_are_predicted_exactly() {
    for [low, high] in [
        ["9007199254740992", "9007199254740993"],
        ["100000000000000000000", "100000000000000000001"],
    ] {
        let folder = Folder::with(&[("ids.csv", &format!("y,x\n{low},-2\n{high},1\n{low},-1\n"))]);
        folder.run("fit logistic ids.csv --alpha 0.01 --output model.json", 0);
        let json = folder.json("predict model.json ids.csv", 0)["predictions"].to_string();
        assert_eq!(json.replace('"', ""), format!("[{low},{high},{low}]"));
    }
}
